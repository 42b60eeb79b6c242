"""Makes ops compute as they would in the chip's float16.

    y = MatMul(x, w)    ->    y = Round(MatMul(Round(x), Round(w)))

Every tensor stays float32, and every op keeps its name. Unlike the other passes, this one works on the NodeDefs that
are copied into the private graph, after placement and stages are decided, so it cannot change them.
"""
NAME = "float16"
