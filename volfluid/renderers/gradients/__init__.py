"""The gradients of `raymarch`'s pictures.

The picture is drawn with no graph. Its backward pass traces the rays again with a log of their
`path_segments`, and then a `replay` in torch carries first-order changes along those. The movement
of the liquid's outline is a term of its own, in `silhouettes`. `attaching` puts it all together.

Tensors of N vectors are (3, N) here, so that each component is contiguous.
"""
