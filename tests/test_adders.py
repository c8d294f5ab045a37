"""Shared adder graphs, their pipeline cuts, and products as rows."""

import subprocess
from itertools import product

import numpy as np
import pytest
from checks import TOOLS, needs

from c4ml.arith.adders import AdderGraph, Term, least_depth
from c4ml.arith.ranges import Range
from c4ml.arith.sharing import count_digits, shared_adders
from c4ml.blocks.adder_pipeline import LEVELS_PER_STAGE, pipeline_stages, stages_for
from c4ml.blocks.dot import Product
from c4ml.emit.verilog import environment

BYTE = Range(-128, 127)


def random_matrix(size, bits):
    return np.random.default_rng(0).integers(-(2 ** (bits - 1)), 2 ** (bits - 1), (size, size))


def matrix_of(graph):
    assert not any(term.negative for term in graph.outputs)
    rows = range(len(graph.inputs))
    return [[graph.nodes[t.node].weights.get(row, 0) << t.shift for t in graph.outputs] for row in rows]


@pytest.mark.parametrize(("size", "bits", "peer"), [(16, 8, 366), (32, 4, 750), (64, 4, 2739)])
def test_adder_counts_are_within_five_percent_of_alkaid(size, bits, peer):
    graph = shared_adders(weights := random_matrix(size, bits), [BYTE] * size)
    assert graph.adders <= 1.05 * peer
    assert np.array_equal(matrix_of(graph), weights)


@pytest.mark.parametrize(("size", "bits", "luts"), [(16, 8, 3307), (32, 4, 5971)])
def test_adders_of_three_take_fewer_luts_than_alkaid_estimates_for_its_own(size, bits, luts):
    graph = shared_adders(weights := random_matrix(size, bits), [BYTE] * size, arity=3)
    assert graph.luts < luts
    assert np.array_equal(matrix_of(graph), weights)


@pytest.mark.parametrize("arity", [2, 3])
def test_columns_that_are_nearly_alike_do_not_share_one_long_chain(arity):
    weights = np.tril(np.ones((24, 24), np.int64))
    depth = least_depth(count_digits(weights).sum(axis=0).max(), arity)
    graph = shared_adders(weights, [BYTE] * 24, arity, depth)
    assert graph.depth == depth < shared_adders(weights, [BYTE] * 24, arity).depth
    assert np.array_equal(matrix_of(graph), weights)


@pytest.mark.parametrize("arity", [2, 3])
def test_negative_columns_come_out_positive(arity):
    weights = np.array([[-1, -1, -1], [0, -2, 2], [0, -4, -4], [0, -8, -8]])
    assert np.array_equal(matrix_of(shared_adders(weights, [BYTE] * 4, arity)), weights)


@pytest.mark.parametrize("arity", [2, 3])
def test_every_stage_has_its_operands_and_keeps_to_its_levels(arity):
    graph = shared_adders(random_matrix(12, 7), [BYTE] * 12, arity)
    levels = dict.fromkeys(range(12), 0)
    for stage in pipeline_stages(graph, stages_for(graph.depth)):
        for node in stage.sums:
            levels[node] = 1 + max(levels[term.node] for term in graph.nodes[node].terms)
        assert max(levels.values()) <= LEVELS_PER_STAGE
        assert levels.keys() >= set(stage.kept)
        levels = dict.fromkeys(stage.kept, 0)
    assert levels.keys() == {term.node for term in graph.outputs}


def test_a_cut_registers_two_inputs_rather_than_their_many_sums():
    graph = AdderGraph([BYTE] * 2)
    graph.outputs = [graph.add(Term(0), Term(1, shift)) for shift in range(5)]
    assert [stage.kept for stage in pipeline_stages(graph, 2)] == [[0, 1], [2, 3, 4, 5, 6]]


@pytest.mark.parametrize("w", [Range(-1, 1), Range(-2, 1), Range(0, 5), Range(-7, 7), Range(-16, 15), Range(-5, 4)])
@pytest.mark.parametrize("x", [Range(0, 1), Range(0, 5), Range(-4, 3)])
def test_booth_rows_stay_in_their_ranges_and_sum_to_the_product(x, w):
    booth = Product("booth", x, w)
    for code, weight in product(range(x.low, x.high + 1), range(w.low, w.high + 1)):
        total = booth.shortfall(np.array(weight))
        for row in booth.rows:
            below, low, high = (2 * weight >> row.shift + n & 1 for n in range(3))
            size = abs(below + low - 2 * high)
            value = ~(size * code) if high else size * code
            assert size <= 1 + row.doubles and row.range.low <= value <= row.range.high
            total += value << row.shift
        assert total == code * weight


@needs("icarus")
def test_the_multiply_cell_in_luts_is_right_for_every_pair_of_operands(tmp_path):
    shapes = list(product((1, 3), range(1, 10)))
    cases = "".join(
        f"""wire signed [{a + b - 1}:0] expected{a}_{b} = $signed(a[{a - 1}:0]) * $signed(b[{b - 1}:0]);
        wire [{a + b - 1}:0] got{a}_{b};
        multiply #({a}, {b}, {a + b}, 0) m{a}_{b} (a[{a - 1}:0], b[{b - 1}:0], got{a}_{b});
        always @(posedge look) right = right + (got{a}_{b} === expected{a}_{b});"""
        for a, b in shapes
    )
    (tmp_path / "bench.v").write_text(
        environment().get_template("cells/multiply.v.j2").render(module="multiply")
        + f"""module bench; reg [2:0] a = 0; reg [8:0] b = 0; reg look = 0; integer right = 0; {cases}
        initial begin repeat (2**12) begin #1 look = 1; #1 look = 0; {{a, b}} = {{a, b}} + 1; end $display(right); end
        endmodule"""
    )
    subprocess.run([TOOLS["icarus"].path, "bench.v"], cwd=tmp_path, check=True)
    assert int(subprocess.check_output(["./a.out"], cwd=tmp_path)) == len(shapes) << 12
