import json

from tests.support import shared
from tf_ascend.options.table import OPTIONS
from tf_ascend.target.release import release_named


def test_the_table_agrees_with_the_recorded_facts():
    facts = json.loads(shared("facts/options.json").read_text())["options"]
    assert set(OPTIONS) == set(facts)
    for name, fact in facts.items():
        option = OPTIONS[name]
        assert (option.field, option.default, option.scope) == (fact["field"], fact["default"], fact["scope"]), name
        assert option.checked == (fact["on_invalid"] is not None) or name in ("dump_path", "work_path"), name
        assert option.exists_in(release_named("5.0.3")) == fact["in_cann_5_0_3"] or option.scope == "ignored", name
