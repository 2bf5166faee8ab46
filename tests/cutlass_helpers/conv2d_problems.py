"""The problem sizes of CUTLASS's convolution tests. README.md gives their source and licence.

The arguments are N, (H, W), C, K, (R, S), padding and stride.
"""

from conv2d_reference import Problem


def get_conv_problems() -> list[Problem]:
    return [
        Problem(1, (1, 1), 64, 8, (1, 1), (1, 1), (1, 1)),
        Problem(1, (1, 8), 64, 8, (1, 3), (1, 1), (1, 1)),
        Problem(1, (7, 8), 64, 8, (3, 3), (1, 1), (1, 1)),
        Problem(1, (7, 9), 64, 8, (4, 4), (1, 1), (1, 1)),
        Problem(2, (7, 9), 64, 8, (5, 5), (1, 1), (1, 1)),
        Problem(3, (7, 9), 64, 8, (6, 5), (1, 1), (1, 1)),
        Problem(3, (7, 9), 64, 8, (6, 6), (1, 1), (1, 1)),
        Problem(3, (7, 9), 64, 8, (7, 7), (1, 1), (1, 1)),
        Problem(1, (11, 7), 64, 8, (1, 1), (0, 0), (2, 2)),
        Problem(1, (11, 7), 64, 8, (3, 3), (1, 1), (2, 2)),
        Problem(1, (13, 11), 64, 8, (1, 1), (1, 1), (2, 2)),
        Problem(1, (17, 19), 64, 16, (2, 2), (1, 1), (2, 2)),
        Problem(1, (23, 5), 64, 16, (3, 3), (1, 1), (2, 2)),
        Problem(1, (23, 21), 128, 224, (3, 3), (1, 1), (1, 1)),
        Problem(1, (16, 24), 128, 96, (3, 3), (1, 1), (1, 1)),
        Problem(1, (55, 51), 256, 512, (1, 1), (0, 0), (2, 2)),
        Problem(1, (27, 23), 256, 512, (3, 3), (0, 0), (3, 3)),
        Problem(1, (27, 31), 256, 512, (3, 3), (5, 7), (3, 4)),
        Problem(1, (27, 35), 256, 512, (7, 5), (11, 7), (3, 5)),
        Problem(1, (27, 27), 256, 512, (3, 3), (1, 1), (1, 2)),
        Problem(1, (27, 27), 256, 512, (3, 3), (1, 1), (2, 1)),
        Problem(3, (28, 28), 256, 256, (2, 2), (0, 0), (2, 2)),
        # Pixels that are no multiple of 16 bytes.
        Problem(1, (4, 4), 12, 8, (3, 3), (0, 0), (3, 3)),
        Problem(1, (4, 4), 14, 8, (3, 3), (0, 0), (3, 3)),
        Problem(1, (23, 56), 98, 128, (3, 3), (4, 5), (3, 3)),
    ]


def conv2d_few_channel_problemsizes(channels: int) -> list[Problem]:
    return [
        Problem(1, (8, 8), channels, 16, (3, 3), (1, 1), (2, 2)),
        Problem(1, (16, 16), channels, 16, (3, 3), (1, 1), (2, 2)),
        Problem(1, (16, 16), channels, 16, (7, 7), (1, 1), (1, 1)),
        Problem(1, (224, 224), channels, 32, (7, 7), (1, 1), (1, 1)),
        Problem(1, (224, 224), channels, 64, (7, 7), (1, 1), (2, 2)),
        Problem(1, (224, 224), channels, 64, (5, 5), (1, 1), (1, 1)),
        Problem(1, (224, 224), channels, 64, (5, 5), (1, 1), (2, 2)),
    ]
