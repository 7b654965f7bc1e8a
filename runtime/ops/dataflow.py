"""TF1's control flow. These ops have no kernels: `graph.dataflow` turns them into TF2's."""

from tensorlet.ops.registry import op

_FRAME = "frame_name: string, is_constant: bool = False, parallel_iterations: int = 10"

op("Switch(data: T, pred: bool) -> output_false: T, output_true: T")
op("_SwitchN(data: T, output_index: int32) -> outputs: num_outs*T")
op("Merge(inputs: N*T) -> output: T, value_index: int32")
op(f"Enter(data: T; {_FRAME}) -> output: T")
op("Exit(data: T) -> output: T")
op("NextIteration(data: T) -> output: T")
op("LoopCond(input: bool) -> output: bool")
op("ControlTrigger()")

op("RefSwitch(data: &T, pred: bool) -> output_false: &T, output_true: &T")
op("RefMerge(inputs: &N*T) -> output: &T, value_index: int32")
op(f"RefEnter(data: &T; {_FRAME}) -> output: &T")
op("RefExit(data: &T) -> output: &T")
op("RefNextIteration(data: &T) -> output: &T")

op(
    "TensorArrayV3(size: int32; dtype: type, element_shape: shape = None, "
    "dynamic_size: bool = False, clear_after_read: bool = True, "
    "identical_element_shapes: bool = False, tensor_array_name: string = '') "
    "-> handle: resource, flow: float32"
)
op("TensorArrayReadV3(handle: resource, index: int32, flow_in: float32) -> value: dtype")
op(
    "TensorArrayWriteV3(handle: resource, index: int32, value: T, flow_in: float32) "
    "-> flow_out: float32"
)
op(
    "TensorArrayGatherV3(handle: resource, indices: int32, flow_in: float32; "
    "element_shape: shape = None) -> value: dtype"
)
op(
    "TensorArrayScatterV3(handle: resource, indices: int32, value: T, flow_in: float32) "
    "-> flow_out: float32"
)
op(
    "TensorArrayConcatV3(handle: resource, flow_in: float32; element_shape_except0: shape = None) "
    "-> value: dtype, lengths: int64"
)
op(
    "TensorArraySplitV3(handle: resource, value: T, lengths: int64, flow_in: float32) "
    "-> flow_out: float32"
)
op("TensorArraySizeV3(handle: resource, flow_in: float32) -> size: int32")
op("TensorArrayCloseV3(handle: resource)")
