"""Whatever a script's first line says, the command that is made from it runs the copy."""

from stateguard_adapters.fs.running.launchers import launch, shebang

SEEDS = [
    b"#!/bin/sh\n",
    b"#! /usr/bin/env -S python3 -u -W ignore\nprint()",
    b"#!/bin/bash -eu\r\n",
    b"#!/usr/bin/env node",
]


def one_input(data: bytes) -> None:
    if words := shebang(data):
        command = launch(words, "/copy", "/original", data)
        if command[:4] == ["/usr/bin/env", "BASH_SOURCE=/original", "FUNCNAME=main", "BASH_LINENO=0"]:
            command = command[4:]
        assert len(words) <= 2 and command[: len(words)] == words
        assert any("/copy" in word for word in command[len(words) :])
