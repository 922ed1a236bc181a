"""Checks the structure of the source tree, for scripts/lint.

It runs in the repository's root, and reads the paths of the files from standard input. It fails on
an include that points up the layers, on a cycle between C or Python modules, and on the use of
something that only Linux has outside src/os/.
"""

import ast
import graphlib
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

# From the top. A file may include files of its own layer and of those below it. It belongs to the
# innermost of these folders that holds it.
LAYERS = (
    "python",
    "bench",
    "tools",
    "mpi",
    "src/api",
    "src/comm",
    "src/bootstrap",
    "src/net",
    "src/coll",
    "src/p2p",
    "src/progress",
    "src/control",
    "src/algorithms",
    "transports/shm",
    "transports/tcp",
    "transports/socket",
    "transports",
    "src/memory",
    "src/reduce",
    "src/tensor",
    "src/base",
    "include",
    "src/os",
)
C_FOLDERS = {layer.partition("/")[0] for layer in LAYERS}
C_SUFFIXES = (".c", ".h", ".cpp", ".hpp")
INCLUDE_PATH = ("include", "src", "transports", "bench", ".")
PYTHON_PACKAGES = ("python/plait", "bench/comparison")

PORTABLE_FOLDERS = ("src", "transports", "mpi", "tools", "python")
OS_FOLDER = "src/os"
LINUX_NAME = re.compile(
    r"""\b(?:
      memfd_create | MFD_\w+ | F_(?:ADD|GET)_SEALS | fallocate | MADV_(?:DONTFORK|REMOVE|HUGEPAGE)
    | MAP_POPULATE | mremap | sysinfo | getrandom | getauxval | syscall | gettid | prctl | pidfd_\w+
    | eventfd\w* | signalfd\w* | timerfd_\w+ | epoll(?:_\w+)? | ppoll | POLLRDHUP | pipe2 | dup3
    | O_PATH | O_TMPFILE | F_SETSIG | accept4 | SOCK_(?:NONBLOCK|CLOEXEC) | MSG_CMSG_CLOEXEC
    | SO_PEERCRED | TCP_(?:INFO|USER_TIMEOUT|KEEPIDLE|QUICKACK|CORK|CONGESTION) | SIOCOUTQ\w*
    | sched_[gs]etaffinity | sched_getcpu | cpu_set_t | pthread_\w+_np | pthread_cond_clockwait
    )\b""",
    re.VERBOSE,
)
LINUX_HEADER = re.compile(
    r"(?:linux|asm)/.*|sys/(?:auxv|epoll|eventfd|pidfd|prctl|signalfd|syscall|sysinfo|timerfd)\.h"
)
LINUX_PATH = re.compile(r"/(?:proc|sys)(?:/|$)")

C_COMMENT_OR_LITERAL = re.compile(
    r"""/\*.*?\*/ | //[^\n]* | "(?P<string>(?:\\.|[^"\\])*)" | '(?:\\.|[^'\\])*'""",
    re.VERBOSE | re.DOTALL,
)
C_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(?P<quote>["<])(?P<name>[^">]+)', re.MULTILINE)

# For each module, the modules that it depends on, with the file and line of the dependency.
Graph = defaultdict[str, dict[str, str]]


def is_in(path: Path, *folders: str) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def layer_of(path: Path) -> str | None:
    return max((layer for layer in LAYERS if is_in(path, layer)), key=len, default=None)


def location(path: Path, match: re.Match[str]) -> str:
    line = match.string.count("\n", 0, match.start()) + 1
    return f"{path}:{line}"


def must_be_portable(path: Path) -> bool:
    return is_in(path, *PORTABLE_FOLDERS) and not is_in(path, OS_FOLDER)


def linux_only(where: str, what: str) -> str:
    return f"{where}: only Linux has {what}, so it belongs behind a function in {OS_FOLDER}/"


def find_cycles(graph: Graph, kind: str) -> Iterator[str]:
    """Removes one edge of each cycle that it reports, so as to find the next."""
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            cycle: list[str] = error.args[1][::-1]
        edges = [f"\n  {graph[user][used]}: uses {used}" for user, used in pairwise(cycle)]
        yield f"{kind} cycle: {' -> '.join(cycle)}{''.join(edges)}"
        del graph[cycle[0]][cycle[1]]


# ---- C ----


def resolve_include(path: Path, include: re.Match[str], sources: set[Path]) -> Path | None:
    """The file that the compiler would take, or None if it is not one of plait's."""
    folders = (str(path.parent), *INCLUDE_PATH) if include["quote"] == '"' else INCLUDE_PATH
    candidates = (Path(os.path.normpath(Path(folder, include["name"]))) for folder in folders)
    return next((candidate for candidate in candidates if candidate in sources), None)


def blank_out(text: str) -> str:
    """Removes comments and literals from C source, and keeps its line numbers."""
    return C_COMMENT_OR_LITERAL.sub(lambda match: " " + "\n" * match[0].count("\n"), text)


def find_linux_in_c(path: Path, text: str) -> Iterator[str]:
    for include in C_INCLUDE.finditer(text):
        if LINUX_HEADER.fullmatch(include["name"]):
            yield linux_only(location(path, include), include["name"])
    for name in LINUX_NAME.finditer(C_INCLUDE.sub("", blank_out(text))):
        yield linux_only(location(path, name), name[0])
    for literal in C_COMMENT_OR_LITERAL.finditer(text):
        if LINUX_PATH.match(literal["string"] or ""):
            yield linux_only(location(path, literal), literal["string"])


def check_c(sources: set[Path]) -> Iterator[str]:
    """A module is a source file together with the header of the same name."""
    graph: Graph = defaultdict(dict)
    for path in sorted(sources):
        text = path.read_text(encoding="utf-8")
        layer = layer_of(path)
        if layer is None:
            yield f"{path}: its folder is not among the LAYERS in scripts/check_layers.py"
        for include in C_INCLUDE.finditer(text):
            target = resolve_include(path, include, sources)
            if target is None:
                continue
            where, target_layer = location(path, include), layer_of(target)
            if layer and target_layer and LAYERS.index(target_layer) < LAYERS.index(layer):
                yield f"{where}: includes {target}, but {target_layer}/ is above {layer}/"
            user, used = str(path.with_suffix("")), str(target.with_suffix(""))
            if user != used:
                graph[user].setdefault(used, where)
        if must_be_portable(path):
            yield from find_linux_in_c(path, text)
        if is_in(path, "python/extension"):
            for call in re.finditer(r"\bPyImport_\w+", blank_out(text)):
                yield (
                    f"{location(path, call)}: the package imports the extension, so {call[0]} "
                    "would hide an import cycle; register a callback instead"
                )
    yield from find_cycles(graph, "include")


# ---- Python ----


def module_name(path: Path) -> str:
    """A package's folder lies directly in one of the root's folders."""
    return ".".join(path.with_suffix("").parts[1:]).removesuffix(".__init__")


def imported_modules(path: Path, node: ast.Import | ast.ImportFrom, known: set[str]) -> list[str]:
    """`from a import b` depends on the module a.b if there is one, and otherwise on a."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    package = path.parts[1 : -node.level] if node.level else ()
    base = ".".join([*package, *filter(None, [node.module])])
    submodules = (f"{base}.{alias.name}" for alias in node.names)
    return [submodule if submodule in known else base for submodule in submodules]


def find_linux_in_python(path: Path, tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(attr=name) | ast.alias(name=name) if LINUX_NAME.fullmatch(name):
                yield linux_only(f"{path}:{node.lineno}", name)
            case ast.Constant(value=str(text)) if LINUX_PATH.match(text):
                yield linux_only(f"{path}:{node.lineno}", text)


def check_python(sources: set[Path]) -> Iterator[str]:
    """Every import counts, also one inside a function or under `if TYPE_CHECKING`."""
    graph: Graph = defaultdict(dict)
    known = {module_name(path) for path in sources}
    for path in sorted(sources):
        tree = ast.parse(path.read_text(encoding="utf-8"), path)
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for used in imported_modules(path, node, known):
                    graph[module_name(path)].setdefault(used, f"{path}:{node.lineno}")
        if must_be_portable(path):
            yield from find_linux_in_python(path, tree)
    yield from find_cycles(graph, "import")


def main() -> int:
    paths = [Path(line) for line in sys.stdin.read().splitlines()]
    c = {path for path in paths if path.suffix in C_SUFFIXES and is_in(path, *C_FOLDERS)}
    python = {
        path for path in paths if path.suffix in (".py", ".pyi") and is_in(path, *PYTHON_PACKAGES)
    }
    if not c or not python:
        sys.exit("usage: git ls-files | python3 scripts/check_layers.py")
    faults = [*check_c(c), *check_python(python)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
