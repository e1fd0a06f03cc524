"""What the ONNX parser of TensorRT 8.5 imports, from onnx-tensorrt's table of operators and its importers."""

import onnx

OPERATORS = """
    Abs Add And ArgMax AveragePool BatchNormalization Cast Clip Concat Constant ConstantOfShape Conv Cos CumSum Div
    Equal Erf Exp Expand Flatten Floor Gather Gemm GlobalAveragePool Greater GreaterOrEqual Identity Less Log MatMul
    Max MaxPool Min Mod Mul Neg Not Pad Pow Range ReduceMax ReduceMean ReduceSum Relu Reshape Resize Shape Sigmoid
    Sin Slice Softmax Softplus Split Sqrt Squeeze Sub Tanh Tile Transpose Unsqueeze Where
"""
CONSTANT_INPUT = {"Slice": 3, "Squeeze": 1, "Unsqueeze": 1, "CumSum": 1}  # which input must be known at import


def check_importable(path, cast_first=True):
    model = onnx.load(path)
    graph = model.graph
    assert model.ir_version <= 8
    assert model.opset_import[0].version <= 16
    assert {node.op_type for node in graph.node} <= set(OPERATORS.split())
    assert not cast_first or [node.op_type for node in graph.node if graph.input[0].name in node.input] == ["Cast"]
    assert all(side.dim_value for side in graph.input[0].type.tensor_type.shape.dim)
    constants = {item.name for item in graph.initializer} | {n.output[0] for n in graph.node if n.op_type == "Constant"}
    for node in graph.node:
        assert set(node.input[CONSTANT_INPUT.get(node.op_type, 99) :][:1]) <= constants, node.name
        modes = {each.name: each.s for each in node.attribute}
        if node.op_type == "Resize":
            assert modes.get("mode", b"nearest") in (b"nearest", b"linear")
            assert modes.get("coordinate_transformation_mode") != b"tf_crop_and_resize"
