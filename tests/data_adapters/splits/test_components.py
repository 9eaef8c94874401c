from data_adapters.splits.components import label_connected_components


def test_label_connected_components_with_late_bridge_numbers_by_first_appearance():
    keys_per_item = [["a"], [], ["b"], ["c", "c"], ["b"], ["b", "a"], []]
    assert label_connected_components(keys_per_item) == [0, 1, 0, 2, 0, 0, 3]
