import numpy as np
import pytest
import torch
from torch.nn import functional

from latent.bitmaps import FILTERS, KERNEL, BitmapEncoder
from rooms.errors import InputError


@pytest.mark.filterwarnings("ignore")
def test_it_is_a_strided_convolution_centred_on_the_agent():
    torch.manual_seed(0)
    bits = (torch.rand(5, 3 * 12 * 12 + 5) < 0.2).float()
    encoder = BitmapEncoder(bits.shape[1], (3, 12, 12), 6)
    filters = encoder.convolution.weight[: 3 * KERNEL**2].T.reshape(FILTERS, 3, KERNEL, KERNEL)
    # Cell 6 is the middle of the second patch once 4 cells are added before it.
    padded = functional.pad(bits[:, :-5].reshape(5, 3, 12, 12), (4, 5, 4, 5))
    maps = functional.conv2d(padded, filters, encoder.bias, KERNEL).relu()
    expected = encoder.dense(maps.permute(0, 2, 3, 1).flatten(1)) + bits[:, -5:] @ encoder.rest.weight[:5]
    expected = expected + padded[..., 7:14, 7:14].flatten(1) @ encoder.near.weight[: 3 * KERNEL**2]
    packed = torch.from_numpy(np.packbits(bits.numpy() > 0, axis=1, bitorder="little"))
    torch.testing.assert_close(encoder(packed), expected)
    torch.testing.assert_close(torch.jit.trace(encoder, packed[:2], check_trace=False)(packed), expected)
    gradients = (
        torch.autograd.grad(out.square().sum(), encoder.convolution.weight) for out in (encoder(packed), expected)
    )
    torch.testing.assert_close(*gradients)


def test_a_bitmap_larger_than_the_observation_is_refused():
    with pytest.raises(InputError, match="only 100"):
        BitmapEncoder(100, (2, 8, 8), 4)
