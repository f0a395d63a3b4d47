"""The viewer's panel, and the scene that its settings add up to."""

import html
import json
from typing import Any

from volfluid.pipeline.inputs.sources import Source
from volfluid.renderers.cameras.view import Size
from volfluid.renderers.methods import BUILT_IN
from volfluid.scene.layers import best_method, layer_of
from volfluid.scene.loader import load_scene
from volfluid.scene.schema import Scene
from volfluid.viewer.settings import Setting, settings_of

_SIZES = (640, 360), (1280, 720), (1920, 1080), (1080, 1080), (1080, 1920)
_DOT = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg'/%3E"


class Controls:
    """The widgets of the viewer's panel. One that was not moved leaves its key as it is."""

    def __init__(self, gui: Any, source: Source, size: Size) -> None:
        self._gui, self._source, layer = gui, source, layer_of(source.scene)
        methods = sorted(set(BUILT_IN) - {"texture"}, reverse=True)
        first = best_method(source.scene)
        if layer.points is None:
            methods = list(dict.fromkeys([*layer.methods, layer.reference]))
        self._sizes = {f"{w}x{h}": (w, h) for w, h in (size, *_SIZES)}

        self.status = gui.add_text("Status", "starting", disabled=True, multiline=True)
        self.frame = gui.add_slider("Frame", 0, max(len(source.refs) - 1, 1), 1, 0)
        self.play = gui.add_checkbox("Play", False)
        self.method = gui.add_dropdown("Method", methods, initial_value=first)
        self._size = gui.add_dropdown("Size", list(self._sizes))
        self._widgets: list[tuple[Setting, Any]] = []
        for title, settings in settings_of(source.scene).items():
            # All start folded, or on a phone the panel would cover the liquid.
            with gui.add_folder(title, expand_by_default=False):
                self._widgets += [(one, self._add(one)) for one in settings]
        self.reset = gui.add_button("Reset camera")
        self.save = gui.add_button("Save camera and look")
        self.command = gui.add_text("Command", "", multiline=True, visible=False)
        self.dark = gui.add_checkbox("Dark theme", True)
        self.dark.on_update(lambda _: self._set_theme())
        self._set_theme()
        # Viser has no call for the tab's title, so an empty picture sets it as it loads.
        script = html.escape(f"document.title = {json.dumps(f'{source.name} - volfluid')}")
        gui.add_html(f'<img width="0" height="0" alt="" src="{_DOT}" onload="{script}">')

        by_key = {setting.key: widget for setting, widget in self._widgets}
        by_key["render.slice_at"].on_update(
            lambda _: setattr(by_key["render.view"], "value", "slice")
        )
        self._usual = [widget.value for _, widget in self._widgets]  # where each is unmoved
        self._presets: dict[str, Any] = {}
        self._values = self._usual.copy()
        self._scene = source.scene
        self.changes: dict[str, Any] = {}  # the keys that the panel sets, in the order of setting

    def _add(self, setting: Setting) -> Any:
        value = setting.read(self._source.scene)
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
        for (setting, widget), usual in zip(self._widgets, self._usual, strict=True):
            if setting.key.startswith("camera."):
                widget.value = usual

    def _follow_presets(self) -> None:
        """Move the widgets of each table whose preset has changed to that preset's values."""
        presets = {one.key: widget.value for one, widget in self._widgets if one.is_preset}
        own = {one.key: one.read(self._source.scene) for one, _ in self._widgets if one.is_preset}
        before, self._presets = self._presets or own, presets
        tables = tuple(key.removesuffix("preset") for key in presets if presets[key] != before[key])
        if tables:
            scene = self._source.varied({k: v for k, v in presets.items() if v != own[k]})
            for index, (setting, widget) in enumerate(self._widgets):
                if setting.key.startswith(tables) and not setting.is_preset:
                    widget.value = setting.read(scene)
                    self._usual[index] = widget.value

    def scene(self) -> Scene:
        """Return the source's scene with the panel's settings. It is the same until they change."""
        self._follow_presets()
        values = [widget.value for _, widget in self._widgets]
        if values != self._values:
            source = self._source
            rows = zip(self._widgets, values, self._usual, strict=True)
            moved = [(setting, value) for (setting, _), value, usual in rows if value != usual]
            changes = {setting.key: value for setting, value in moved if setting.is_preset}
            scene = source.varied(changes)
            for setting, value in moved:
                if not setting.is_preset:
                    changes[setting.key] = setting.write(value, scene)
                    scene = load_scene(scene, {setting.key: changes[setting.key]})
            self._scene = source.extent.resolve(scene, source.size[0] / source.size[1])
            self._values = values
            self.changes = changes
        return self._scene
