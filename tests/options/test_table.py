import json

from tests.support import shared
from tf_ascend.options.table import OPTIONS
from tf_ascend.target.release import release_named


def test_the_table_agrees_with_the_recorded_facts():
    facts = json.loads(shared("facts/options.json").read_text())["options"]
    assert {name for name, option in OPTIONS.items() if option.first != "8.0.RC1"} == set(facts)
    for name, fact in facts.items():
        option = OPTIONS[name]
        assert (option.field, option.default, option.scope) == (fact["field"], fact["default"], fact["scope"]), name
        assert option.checked == (fact["on_invalid"] is not None) or name in ("dump_path", "work_path"), name
        assert option.exists_in(release_named("5.0.3")) == fact["in_cann_5_0_3"] or option.scope == "ignored", name


def test_the_table_agrees_with_the_facts_of_cann_9():
    facts = {fact["name"]: fact for fact in json.loads(shared("facts/options_current.json").read_text())["options"]}
    release = release_named("9.0.0")
    assert set(OPTIONS) == set(facts)
    for name, fact in facts.items():
        option = OPTIONS[name]
        is_read = fact["status"] not in ("removed", "absent_already_in_7.0.0")
        assert (option.exists_in(release) and option.scope != "ignored", option.field) == (is_read, fact["field"]), name
        assert option.default_in(release) == fact["default"] or name == "precision_mode", name
        assert option.scope == fact.get("scope", option.scope), name
