"""The viewer's panel, and the scene that its settings add up to."""

import html
import json
from typing import Any

from volfluid.pipeline.runs.job import Job
from volfluid.renderers.cameras.view import Size
from volfluid.renderers.methods import BUILT_IN
from volfluid.scene.layers import best_method, layer_of
from volfluid.scene.loader import load_scene
from volfluid.scene.schema import Scene
from volfluid.viewer.settings import Setting, settings_of

_SIZES = (640, 360), (1280, 720), (1920, 1080), (1080, 1080), (1080, 1920)
_EMPTY_PICTURE = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg'/%3E"


def _methods_for(scene: Scene) -> list[str]:
    """Return the methods that can draw the frames of `scene`."""
    layer = layer_of(scene)
    if layer.points is None:
        return list(dict.fromkeys([*layer.methods, layer.reference]))
    return sorted(set(BUILT_IN) - {"texture"}, reverse=True)


class Controls:
    """The widgets of the viewer's panel. One that was not moved leaves its key as it is."""

    def __init__(self, gui: Any, job: Job, size: Size) -> None:
        self._gui = gui
        self._job = job
        self._sizes = {f"{width}x{height}": (width, height) for width, height in (size, *_SIZES)}

        self.status = gui.add_text("Status", "starting", disabled=True, multiline=True)
        self.frame = gui.add_slider("Frame", 0, max(len(job.refs) - 1, 1), 1, 0)
        self.play = gui.add_checkbox("Play", False)
        self.method = gui.add_dropdown(
            "Method", _methods_for(job.scene), initial_value=best_method(job.scene)
        )
        self._size = gui.add_dropdown("Size", list(self._sizes))
        self._widgets = self._add_settings()
        self.reset = gui.add_button("Reset camera")
        self.save = gui.add_button("Save camera and look")
        self.command = gui.add_text("Command", "", multiline=True, visible=False)
        self.dark = gui.add_checkbox("Dark theme", True)
        self.dark.on_update(lambda _: self._set_theme())
        self._set_theme()
        self._set_title(f"{job.name} - volfluid")

        self._unmoved = [widget.value for _, widget in self._widgets]  # where each sets no key
        self._presets: dict[str, Any] = {}  # as the widgets were last moved to follow them
        self._values = self._unmoved.copy()  # that `_scene` was made from
        self._scene = job.scene
        self.changes: dict[str, Any] = {}  # the keys that the panel sets, in the order of setting

    def _add_settings(self) -> list[tuple[Setting, Any]]:
        """Add a widget for each setting that suits the scene, in folders."""
        widgets = []
        for title, settings in settings_of(self._job.scene).items():
            # All start folded, or on a phone the panel would cover the liquid.
            with self._gui.add_folder(title, expand_by_default=False):
                widgets += [(setting, self._add(setting)) for setting in settings]

        by_key = {setting.key: widget for setting, widget in widgets}

        def show_slice(_event: object) -> None:
            by_key["render.view"].value = "slice"

        by_key["render.slice_at"].on_update(show_slice)
        return widgets

    def _set_title(self, title: str) -> None:
        """Viser has no call for the tab's title, so an empty picture sets it as it loads."""
        script = html.escape(f"document.title = {json.dumps(title)}")
        self._gui.add_html(
            f'<img width="0" height="0" alt="" src="{_EMPTY_PICTURE}" onload="{script}">'
        )

    def _add(self, setting: Setting) -> Any:
        """Add a slider, a list or a colour picker, with the source's value."""
        value = setting.read(self._job.scene)
        if setting.span:
            low, high, step = setting.span
            return self._gui.add_slider(
                setting.label, min(low, value), max(high, value), step, value
            )
        if setting.choices:
            return self._gui.add_dropdown(setting.label, setting.choices, initial_value=value)
        return self._gui.add_rgb(setting.label, value)

    def _set_theme(self) -> None:
        self._gui.configure_theme(
            show_share_button=False,
            show_logo=False,
            control_layout="collapsible",
            dark_mode=self.dark.value,
        )

    @property
    def size(self) -> Size:
        return self._sizes[self._size.value]

    def state(self) -> list[Any]:
        """Return the values of all widgets that change the picture."""
        plain = self.frame, self.play, self.method, self._size, self.dark
        return [widget.value for widget in (*plain, *(widget for _, widget in self._widgets))]

    def reset_camera(self) -> None:
        for (setting, widget), unmoved in zip(self._widgets, self._unmoved, strict=True):
            if setting.key.startswith("camera."):
                widget.value = unmoved

    def _follow_presets(self) -> None:
        """Move the widgets of each table whose preset has changed to that preset's values."""
        lists = [(setting, widget) for setting, widget in self._widgets if setting.is_preset]
        chosen = {setting.key: widget.value for setting, widget in lists}
        of_source = {setting.key: setting.read(self._job.scene) for setting, _ in lists}
        before = self._presets or of_source
        self._presets = chosen
        tables = tuple(key.removesuffix("preset") for key in chosen if chosen[key] != before[key])
        if not tables:
            return

        changes = {key: preset for key, preset in chosen.items() if preset != of_source[key]}
        scene = self._job.varied(changes)
        for index, (setting, widget) in enumerate(self._widgets):
            if setting.key.startswith(tables) and not setting.is_preset:
                widget.value = setting.read(scene)
                self._unmoved[index] = widget.value

    def scene(self) -> Scene:
        """Return the source's scene with the panel's settings. It is the same until they change."""
        self._follow_presets()
        values = [widget.value for _, widget in self._widgets]
        if values == self._values:
            return self._scene
        rows = zip(self._widgets, values, self._unmoved, strict=True)
        moved = [(setting, value) for (setting, _), value, unmoved in rows if value != unmoved]

        # The presets come first, since the other widgets change what those give.
        changes = {setting.key: value for setting, value in moved if setting.is_preset}
        scene = self._job.varied(changes)
        for setting, value in moved:
            if not setting.is_preset:
                changes[setting.key] = setting.write(value, scene)
                scene = load_scene(scene, {setting.key: changes[setting.key]})

        width, height = self._job.size
        self._scene = self._job.extent.resolve(scene, width / height)
        self._values = values
        self.changes = changes
        return self._scene
