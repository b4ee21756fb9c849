"""Follow a script's statements, pipes and redirections. Every branch counts as one that may run."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from tree_sitter import Node

from stateguard_adapters.workspace.plans.plan import Effect
from stateguard_adapters.workspace.shell import programs, words
from stateguard_adapters.workspace.shell.respell import HERE, Document, respell
from stateguard_adapters.workspace.shell.state import Shell, Stream, TooComplex, Word, text_of
from stateguard_adapters.workspace.shell.syntax import REDIRECTS, Step, parse, steps, text

_BRANCHES = ("if_statement", "elif_clause", "else_clause", "case_statement", "case_item", "while_statement")
_TERMINAL = ("/dev/stderr", "/dev/tty")


class StatementWalker:
    """Each method takes the input of what it follows, and returns the output."""

    def __init__(self) -> None:
        self._documents: dict[str, Document] = {}

    def script(self, shell: Shell, source: str, stdin: Stream) -> Stream:
        """Follow shell source as far as it parses."""
        nodes, whole = parse(respell(source, self._documents))
        return self.statements(shell, nodes, stdin) + ([] if whole else shell.unknown())

    def statements(self, shell: Shell, nodes: Iterable[Node], stdin: Stream) -> Stream:
        """Follow commands that are joined by any operators."""
        output: Stream = []
        chain: list[Step] = []
        for step in (row := steps(nodes)):
            chain.append(step)
            if step.then in (";", "&") or step is row[-1]:
                output += self._chain(shell.detach() if step.then == "&" else shell, chain, stdin)
                chain, stdin = [], [None] if stdin else []
        return output

    def command(self, shell: Shell, arguments: Sequence[Word], stdin: Stream) -> Stream:
        """Follow a command whose words are expanded."""
        shell.spend()
        if not arguments:
            return []
        name, *rest = arguments
        if name is None:
            return shell.unknown()
        if body := shell.functions.get(name):
            outer, shell.arguments = shell.arguments, rest
            output = self.statements(shell, [body], stdin)
            shell.arguments = outer
            return output
        return programs.follow(shell, name, rest, stdin)

    def _chain(self, shell: Shell, chain: list[Step], stdin: Stream) -> Stream:
        """Follow commands that are joined by `&&`, `||` and pipes."""
        output: Stream = []
        flowing, before = stdin, ";"
        for step in chain:
            piped = "|" in (before, step.then)
            inner = shell.fork() if piped or before == "||" else shell
            flowing = self._step(inner, step, flowing)
            if before == "||" and not piped:
                shell.join(inner)
            if shell.failed_cd and step.then not in ("&&", "|"):
                shell.folder, shell.failed_cd = shell.failed_cd, None
            if step.then != "|":
                output += flowing
                flowing = []
            before = step.then
        # Which side of a `||` gives the output is not known.
        return [*output, None] if any(step.then == "||" for step in chain) else output

    def _step(self, shell: Shell, step: Step, stdin: Stream) -> Stream:
        node = step.node
        redirects = [child for child in node.children if child.type in REDIRECTS] if node else []
        extra: list[Node] = []
        targets: list[tuple[str, Word]] = []
        for redirect in redirects + step.redirects:
            stdin = self._redirect(shell, redirect, stdin, targets, extra)
        opener = shell.fork()  # files are opened before the command can change the folder
        jobs = len(shell.jobs)
        output = self._node(shell, node, extra, stdin) if node else []
        opener.detached |= len(shell.jobs) > jobs  # a job that it starts inherits its files
        for operator, target in reversed(targets):
            output = self._write(opener, operator, target, output)
        return output

    def _redirect(
        self, shell: Shell, node: Node, stdin: Stream, targets: list[tuple[str, Word]], extra: list[Node]
    ) -> Stream:
        """Return the new input. Output files go to `targets`, and arguments that follow the redirection to `extra`."""
        if node.type != "file_redirect":  # one that was not respelled, which the grammar cannot be trusted with
            raise TooComplex
        destinations = node.children_by_field_name("destination")
        name = "".join(map(text, destinations[:1]))
        if name == HERE and destinations[1:]:
            extra += destinations[2:]
            return [words.value(shell, destinations[1]), "\n"]
        extra += destinations[1:]
        if name in self._documents:
            return [words.heredoc(shell, self._documents[name])]
        operator = "".join(
            text(child) for child in node.children if not child.is_named or child.type == "file_descriptor"
        )
        found = words.expand(shell, destinations[:1])
        target = found[0] if len(found) == 1 else None
        if operator in ("<", "0<"):
            return shell.open([target], [])
        if ">" in operator:
            targets.append((operator, target))
        return stdin

    def _write(self, shell: Shell, operator: str, target: Word, output: Stream) -> Stream:
        """Send output to one redirection's target, and return what is left of it."""
        takes_output = operator.partition(">")[0] in ("", "1", "&")
        duplicates = operator.endswith("&") and (target is None or target.isdigit() or target == "-")
        if target == "/dev/stdout" or (duplicates and target == "1"):
            return output
        if takes_output and (target in _TERMINAL or (duplicates and target == "2")):
            shell.show(output)
        elif not duplicates and not operator.endswith("&-") and target not in ("/dev/null", os.devnull):
            content = text_of(output) if takes_output else None
            effect: Effect = "incidental" if operator.endswith(">>") else "replace"
            shell.access(target, effect, content=content, streamed=content is None)
        return [] if takes_output else output

    def _node(self, shell: Shell, node: Node, extra: list[Node], stdin: Stream) -> Stream:
        kind = node.type
        if kind == "command":
            return self._simple(shell, node, extra, stdin)
        if kind in ("subshell", "compound_statement", "do_group"):
            return self.statements(shell.fork() if kind == "subshell" else shell, node.children, stdin)
        if kind == "for_statement":
            return self._loop(shell, node)
        if kind in _BRANCHES:
            return self._branch(shell, node)
        if kind == "function_definition":
            name, body = node.child_by_field_name("name"), node.child_by_field_name("body")
            if name and body:
                shell.functions[text(name)] = body
        elif kind in ("variable_assignment", "variable_assignments", "declaration_command", "unset_command"):
            self._assign(shell, node)
            return [] if "=" in text(node) else [None]  # `export -p` prints
        elif kind == "c_style_for_statement":
            shell.variables.clear()
            return self._branch(shell, node)
        elif "$(" in text(node) or "`" in text(node):  # a test, or arithmetic
            return shell.unknown()
        return []

    def _simple(self, shell: Shell, node: Node, extra: list[Node], stdin: Stream) -> Stream:
        nodes = [*node.children_by_field_name("name"), *node.children_by_field_name("argument"), *extra]
        arguments = words.expand(shell, nodes)
        assignments = [child for child in node.children if child.type == "variable_assignment"]
        inner = shell.fork() if assignments else shell
        for assignment in assignments:
            self._assign(inner, assignment)
        output = self.command(inner, arguments, stdin)
        if timed := [child for child in node.children if child.type == "subshell"]:  # as in `time (make)`
            output = self.statements(inner, timed, stdin)
        shell.folder, shell.failed_cd = inner.folder, inner.failed_cd
        return output

    def _assign(self, shell: Shell, node: Node) -> None:
        if node.type != "variable_assignment":
            for child in node.named_children:
                if child.type == "variable_assignment":
                    self._assign(shell, child)
                elif node.type == "unset_command":
                    shell.variables.pop(text(child), None)
            return
        source = node.child_by_field_name("value")
        name = text(node).partition("=")[0]
        value = words.value(shell, source) if source else ""
        if value is not None and name.isidentifier():
            shell.variables[name] = value
        else:
            shell.variables.pop(name.partition("[")[0].removesuffix("+"), None)

    def _branch(self, shell: Shell, node: Node) -> Stream:
        inner, output = shell.fork(), []
        if node.type == "while_statement":  # its variables change from round to round
            inner.variables = {k: v for k, v in inner.variables.items() if k + "=" not in text(node)}
        alternatives = [child for child in node.children if child.type in ("elif_clause", "else_clause", "case_item")]
        output += self.statements(inner, [child for child in node.children if child not in alternatives], [])
        ends = [inner]
        for alternative in alternatives:
            ends.append(shell.fork())
            output += self._branch(ends[-1], alternative)
        for end in ends:
            shell.join(end)
        return [*output, None]

    def _loop(self, shell: Shell, node: Node) -> Stream:
        name = "".join(map(text, node.children_by_field_name("variable")))
        output: Stream = []
        for value in words.expand(shell, node.children_by_field_name("value")) or [None]:
            shell.spend()
            shell.variables.pop(name, None)
            if value is not None:
                shell.variables[name] = value
            output += self.statements(shell, node.children_by_field_name("body"), [])
        return [*output, None]
