"""Work out from a tool and the model's arguments which resources a call names, before the framework makes it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from stateguard.tools import Call, Depends
from stateguard_adapters.frameworks.agent_tool import Arguments, preset
from stateguard_adapters.frameworks.check import Check
from stateguard_adapters.frameworks.checks.resources import ResourceCheck, RuleCheck, call_in, without_rules
from stateguard_adapters.frameworks.checks.touches import Touch, touches_of
from stateguard_adapters.frameworks.frame import Frame
from stateguard_adapters.frameworks.functions.declarations import declared_on, plain
from stateguard_adapters.frameworks.functions.tool_function import ToolFunction
from stateguard_adapters.frameworks.integration import Integration, names_files


class ForeseenCheck(Check):
    """Stands for a decorated tool ahead of its call, for its place and its approval. The decorators check the call."""

    admit_blocks = finish_blocks = False

    def __init__(self, frame: Frame, function: ToolFunction, arguments: Arguments) -> None:
        self._frame, self._function, self._arguments = frame, function, arguments

    @cached_property
    def touches(self) -> list[Touch]:
        """Nothing if they cannot be worked out: the tool meets the same error and reports it."""
        try:
            shows, depends = self._function.declarations_for(self._arguments)
        except Exception:
            return []
        return touches_of(Call("", shows=shows, depends=depends))

    def precheck(self) -> None:
        if check := self._for_dependencies():
            check.precheck()

    def bind(self) -> None:
        frame = self._frame
        try:
            check = self._for_dependencies()
        except Exception as error:  # the model's arguments are not validated yet, and a mistake must not end the run
            code = type(error).__name__
            frame.guard.referee.note("unbound", "warning", scope=frame.scope, tool=frame.tool, code=code)
            return
        if check:
            check.bind()

    def _for_dependencies(self) -> ResourceCheck | None:
        frame, depends = self._frame, self._function.declarations_for(self._arguments)[1]
        call = call_in(frame, frame.tool or "", {}, depends=depends)
        return ResourceCheck(without_rules(frame.guard), call) if depends else None


def resource_check(
    integration: Integration,
    frame: Frame,
    function: ToolFunction,
    arguments: Arguments,
    depends: Sequence[Depends] = (),
) -> RuleCheck | ForeseenCheck | None:
    """The check for a call that names resources. `depends` comes first, then decorators, a preset and a rule."""
    tool = function.tool
    if depends:
        return RuleCheck(without_rules(frame.guard), call_in(frame, tool.name, {}, depends=depends))
    if declared_on(tool.functions):
        return ForeseenCheck(frame, function, arguments)
    name, server, rule = integration.rule(tool)
    guard, locate = frame.guard, integration.locate
    if own := tool.file_tool(arguments):
        guard, name, locate = guard.with_presets(preset(own.preset)), own.name, own.locate
        arguments, rule = {**arguments, **own.arguments}, guard.rules.find(name, server) or {}
    if not names_files(rule):
        return None
    return RuleCheck(guard, call_in(frame, name, plain(dict(arguments)), server=server, locate=locate), own)
