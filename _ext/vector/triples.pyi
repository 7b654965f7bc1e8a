from tensorlet._ext.kernels.numeric.elementwise import ElementLoop

PRODUCT_PLUS: ElementLoop
PRODUCT_MINUS: ElementLoop
MINUS_PRODUCT: ElementLoop
