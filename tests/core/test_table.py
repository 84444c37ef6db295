import torch
from hypothesis import given
from hypothesis import strategies as st

from rlhf_lab.core.rng import CPU
from rlhf_lab.core.table import Table


@given(st.none() | st.integers(1, 20), st.lists(st.tuples(st.integers(1, 30), st.booleans())))
def test_a_table_holds_the_latest_rows_through_growth_and_reloads(capacity, appends):
    table, total = Table(CPU, capacity), 0
    for count, reload in appends:
        table.append({"x": torch.arange(total, total + count)})
        total += count
        if reload:
            state, table = table.state_dict(), Table(CPU, capacity)
            table.load_state_dict(state)
        expected = list(range(total))[-(capacity or total) :]
        assert table.rows(table.start, table.stop)["x"].tolist() == expected
