"""With `--compare fields`: whether a write neither sets the field that differs nor rests on it."""

from __future__ import annotations

from stateguard_adapters.records.judging import fields
from stateguard_adapters.records.judging.case import Case
from stateguard_adapters.records.judging.location import Location


def is_beside_the_write(case: Case) -> bool:
    write, difference = case.write, case.difference
    is_a_field = bool(difference.path or (write.effect == "extend" and difference.new_at))
    if not is_a_field or (difference.is_a_whole_row and case.is_the_subject) or case.was_copied:
        return False
    if case.location is Location.RELIED_ON:
        return _is_of_a_picked_item(case) or not _matters_in_another_thing(case)
    if write.gives_the_list(difference.new_at) or fields.is_a_state(difference):
        return False
    if write.changes_state and fields.is_discussion(case):
        return False
    is_in_an_unpicked_item = not difference.is_a_whole_row and _is_outside_the_picked_items(case)
    if write.effect in ("act", "set") and is_in_an_unpicked_item and case.is_in_a_row:
        return True
    if write.place or (case.is_overwritten and write.effect != "extend"):
        return False
    if case.is_in_an_embedded_thing or fields.is_a_status_report(difference) or write.effect == "extend":
        return True
    if write.effect == "act":
        return is_in_an_unpicked_item
    return write.effect == "set" and (case.context.is_placed or write.leaves_alone(difference.path))


def _matters_in_another_thing(case: Case) -> bool:
    """Of a thing that the write only relies on, the terms count, and a field that the write may set there."""
    write = case.write
    is_its_field = not case.is_in_a_row or write.sets(case.difference.path[-1:])
    is_set = case.is_overwritten and bool(case.named_things) and is_its_field and not write.place
    return is_set or fields.is_a_term(case)


def _is_outside_the_picked_items(case: Case) -> bool:
    """Whether the write picks some of a thing's items by their ids, and the difference lies in none of those."""
    rows = (match for match in case.addresses.index_of(case.comparison.before).matches if match.is_row)
    picked = {match.at for match in rows if match.key.is_listed and match.key.is_an_id and not match.is_own}
    return bool(picked) and picked.isdisjoint(at for at, _ in case.way)


def _is_of_a_picked_item(case: Case) -> bool:
    """Whether it is in another read's entry for an item that the write picks from its own thing.

    That thing has its own copy of the item, at its own price.
    """
    write = case.write
    keys = {match.key for match in case.matches if match.key.is_an_id and match.key.name in write.call.values}
    ids = {key.text for key in keys if len(write.index.find(key.value)) == 1}  # it may be the new one too
    others = (other.before for other in case.context.comparisons if other is not case.comparison)
    its_own = (survey for survey in others if survey.asked and not (survey.is_a_listing or survey.request.others))
    rows = (match for survey in its_own for match in survey.matches if match.is_row)
    return any(match.key.text in ids and match.key.is_listed for match in rows)
