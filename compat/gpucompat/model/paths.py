"""Names in paths of any OS: a Windows snapshot is judged on Linux too."""


def file_name(path: str) -> str:
    return path.rpartition("/")[2].rpartition("\\")[2]


def folder_of(path: str) -> str:
    cut = max(path.rfind("/"), path.rfind("\\"))
    return path[:cut] if cut > 0 else path[: cut + 1]
