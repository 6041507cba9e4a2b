import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array, csgraph

from periprep.codes import find_connected_components


@given(st.lists(st.tuples(st.integers(0, 39), st.integers(0, 39)), max_size=60))
def test_connected_components_equal_scipy(edges):
    first, second = np.array(edges, np.int64).reshape(-1, 2).T
    graph = coo_array((np.ones(len(edges)), (first, second)), shape=(40, 40))
    assert np.array_equal(find_connected_components(40, first, second), csgraph.connected_components(graph, False)[1])
