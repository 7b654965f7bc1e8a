import sys


def dispatch_frames(function, /, *args, **kwargs):
    """The Python functions of the dispatch layer that a call runs."""
    names = []

    def note(frame, event, _):
        if event == "call" and frame.f_globals["__name__"].startswith("tensorlet.functions"):
            names.append(frame.f_code.co_name)

    sys.setprofile(note)
    try:
        function(*args, **kwargs)
    finally:
        sys.setprofile(None)
    return names
