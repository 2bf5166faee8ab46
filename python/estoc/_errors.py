class Error(Exception):
    """The base of every error that estoc raises."""


class ArgumentError(Error, ValueError):
    """A shape, stride, device or config is at fault. Nothing has been written."""


class DTypeError(Error, TypeError):
    """An argument's type, or its elements' type, is at fault. Nothing has been written."""


class DeviceError(Error, RuntimeError):
    """The GPU, its driver or its memory is missing, or refused a call."""


class CompileError(Error, RuntimeError):
    """A compiler is missing, or refused a kernel."""


class KernelError(Error, RuntimeError):
    """The emulator caught a kernel breaking a rule of the hardware."""


for _error in (Error, *Error.__subclasses__()):
    _error.__module__ = "estoc"  # as tracebacks should name them
