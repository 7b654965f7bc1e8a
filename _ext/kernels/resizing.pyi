from tensorlet._ext.kernel import Kernel

class Resize(Kernel):
    def __init__(self, nearest: bool, align_corners: bool, half_pixel_centers: bool) -> None: ...

class Crop(Kernel):
    def __init__(self, nearest: bool, fill: float) -> None: ...
