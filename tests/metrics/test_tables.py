import csv

from volfluid.metrics.ranking import tied_rows, verdict
from volfluid.metrics.tables import csv_table, latex_table

ROWS = {
    name: {"label": label, "liquid_flip": flip, "psnr": psnr, "ms_per_frame": ms}
    for name, label, flip, psnr, ms in [
        ("a", "my_run & 5%", 0.073, 30.0, 90.0),
        ("b", "=cmd()", 0.080, 31.0, 200.0),
        ("c", "[c]", 0.2, 20.0, 9.0),
    ]
}


def scored(floor):
    rows = {name: ROWS[name] | {"tied_with": tied} for name, tied in tied_rows(ROWS, floor).items()}
    return {"methods": rows, "reference": "pathtrace", "noise_floor": floor}


def test_scores_closer_than_the_noise_floor_are_tied():
    assert tied_rows(ROWS, 0.03) == {"a": ["b"], "b": ["a"], "c": []}
    assert not any([*tied_rows(ROWS, 0.005).values(), *tied_rows(ROWS, None).values()])
    assert verdict(scored(0.03)) == (
        "my_run & 5% is closest to the reference (liquid FLIP 0.0730) and [c] is fastest (9.00 ms "
        "a frame); the lead of 0.00700 over =cmd() is within the reference's noise of 0.0300."
    )
    assert "beyond" in verdict(scored(0.005))


def test_latex_has_arrows_the_best_in_bold_and_labels_as_text():
    lines = latex_table(scored(0.03)).splitlines()
    assert (
        r"method & liquid FLIP $\downarrow$ & PSNR, dB $\uparrow$ & time, ms $\downarrow$ \\"
        in lines
    )
    assert r"my\_run \& 5\% & \textbf{0.0730}$^\dagger$ & 30.0 & 90.0 \\" in lines
    assert r"=cmd() & 0.0800$^\dagger$ & \textbf{31.0} & 200 \\" in lines
    assert r"{[}c] & 0.200 & 20.0 & \textbf{9.00} \\" in lines


def test_csv_holds_no_formula():
    first, second, _ = csv.DictReader(csv_table(scored(0.03)).splitlines())
    assert (second["method"], first["tied_with"], first["psnr"]) == ("'=cmd()", "'=cmd()", "30.0")
