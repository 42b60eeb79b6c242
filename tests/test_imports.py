import pytest

grimp = pytest.importorskip("grimp", reason="it comes with import-linter, in the extra dev")


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("tf_ascend", "models", "datasets", cache_dir=None)
    needs = {module: graph.find_modules_directly_imported_by(module) - {module} for module in graph.modules}
    while True:  # What is left when neither end of a chain can be taken away is a circle.
        needed = set().union(*needs.values())
        inner = {module: imports & needs.keys() for module, imports in needs.items()
                 if module in needed and imports & needs.keys()}
        if len(inner) == len(needs):
            break
        needs = inner
    assert needs == {}
