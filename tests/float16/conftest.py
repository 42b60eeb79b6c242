import pytest


@pytest.fixture(autouse=True)
def _own_graph_and_report(graph, fresh_report):
    pass
