"""`convert`: the edits that the rules in rewrites/ propose, applied to a set of files."""
import difflib
import itertools
import re
from pathlib import Path
from typing import Iterator, List, NamedTuple, Optional, Sequence, Set

import libcst as cst

from tf_ascend.base.files import replacing
from tf_ascend.findings import Finding, finding
from tf_ascend.migrate import rewrites
from tf_ascend.migrate.edits import Edit, apply_edits, end_of, insert_before, start_of
from tf_ascend.migrate.entry_points import EVERY_SLOT
from tf_ascend.migrate.files import map_files
from tf_ascend.migrate.idioms import whole_idioms
from tf_ascend.migrate.reading.expressions import literal
from tf_ascend.migrate.reading.names import OPAQUE
from tf_ascend.migrate.reading.parsing import Unreadable, bare, verify
from tf_ascend.migrate.reading.project import find_module
from tf_ascend.migrate.reading.script import Script, split_lines
from tf_ascend.migrate.reading.source import Api, Source, read_neighbour
from tf_ascend.migrate.registry import Outcome, run_rules
from tf_ascend.migrate.rewrites import SILENCED, Proposal

CONVERTED, LEFT = "converted", "left"
_SITE_NAMES = [".".join(name.rpartition("().")[2].split(".")[-2:]) for name in EVERY_SLOT]
_LOOKS_LIKE_SITE = re.compile(rf"[^#]*(?:{'|'.join(map(re.escape, _SITE_NAMES))}|\.fit|\.fit_generator) *\(")
_TORCH_SCRIPT = Api(["torch"], ["jit.script", "jit.script_method"])
# The names that edits may bring into a file.
_IMPORTS = {
    **{name: f"import {name}" for name in ("keras", "tensorflow", "torch", "tf_ascend")},
    "BroadcastHook": "from tf_ascend.training.distributed import BroadcastHook",
}


class Site(NamedTuple):
    file: str
    line: int
    cell: Optional[int]
    status: str
    reason: Optional[str]  # Why it was left.

    def __str__(self) -> str:
        cell = f" in cell {self.cell}" if self.cell else ""
        return f"{self.file}:{self.line}: {self.status}{cell}: {self.reason}"


class Change(NamedTuple):
    path: Path
    before: bytes
    after: bytes

    def diff(self) -> str:
        script = Script(self.before)
        before, after = (split_lines(script.diff_text(data)) for data in (self.before, self.after))
        name = self.path.as_posix()
        name += "\t" * (" " in name)  # Or `patch` ends the name at its first space.
        lines = difflib.unified_diff(before, after, name, name)
        return "".join(line if line[-1] in "\r\n" else f"{line}\n\\ No newline at end of file\n" for line in lines)


class Conversion(NamedTuple):
    sites: List[Site]
    changes: List[Change]
    skipped: List[Finding]


def convert(files: Sequence[Path]) -> Conversion:
    """Changes no file: rules read a file's neighbours too, and must see all of them as they were."""
    parts = map_files(_convert_file, files)
    return Conversion(
        [site for part in parts for site in part.sites], [change for part in parts for change in part.changes],
        [item for part in parts for item in part.skipped])


def write(changes: Sequence[Change]) -> List[Finding]:
    """Replaces each file in one step, and returns an error for each that could not be written."""
    failures = []
    for change in changes:
        try:
            if change.path.read_bytes() != change.before:
                raise OSError(None, "it was changed in the meantime")
            with replacing(change.path) as temporary:
                temporary.write_bytes(change.after)
        except OSError as error:
            failures.append(finding("file-not-written", f"Not written: {error.strerror}.", f"{change.path}:1"))
    return failures


def _convert_file(path: Path) -> Conversion:
    outcome = run_rules(rewrites.__name__, path, _apply)
    done: Conversion = outcome.result or Conversion([], [], [])
    return Conversion([*done.sites, *_unread_sites(path, outcome)], done.changes, outcome.skipped)


def _unread_sites(path: Path, outcome: Outcome) -> Iterator[Site]:
    """Lines that look like sites, in a skipped file or in the parts of a notebook that are not Python."""
    script = outcome.script
    if script is None or not re.search("tensorflow|keras", script.text):
        return
    for line, (text, code) in enumerate(zip(split_lines(script.text), split_lines(script.code)), 1):
        if _LOOKS_LIKE_SITE.match(text) and not (outcome.was_read and _LOOKS_LIKE_SITE.match(code)):
            yield Site(str(path), script.file_line(line), script.cell(line), LEFT, "this code was skipped")


def _apply(source: Source, proposals: List[Proposal]) -> Conversion:
    script = source.script
    proposals = whole_idioms(source, [_unless_refused(source, each) for each in proposals])
    proposals.sort(key=lambda each: start_of(source, each.node))
    sites = []
    for proposal in proposals:
        line = source.tree.line(proposal.node)
        status = LEFT if proposal.reason else CONVERTED
        sites.append(Site(str(source.path), script.file_line(line), script.cell(line), status, proposal.reason))
    edits = [*_imports(source, proposals), *(edit for proposal in proposals for edit in proposal.edits)]
    changes = []
    if edits:
        _verify(source, edits)
        changes.append(Change(source.path, script.data, script.encode(apply_edits(script.text, edits))))
    return Conversion(list(dict.fromkeys(sites)), changes, [])


def _unless_refused(source: Source, proposal: Proposal) -> Proposal:
    if proposal.edits and source.is_silenced(proposal.node):
        return proposal._replace(edits=(), reason=SILENCED)
    if proposal.edits and _is_torch_script(source, proposal.node):
        return proposal._replace(edits=(), reason="TorchScript cannot call tf_ascend; pass the device as an argument")
    return proposal


def _is_torch_script(source: Source, node: cst.CSTNode) -> bool:
    return any(
        source.identify(each.decorator, _TORCH_SCRIPT)
        for ancestor in source.tree.ancestors(node) for each in getattr(ancestor, "decorators", ()))


def _imports(source: Source, proposals: List[Proposal]) -> Iterator[Edit]:
    """The imports that the edits need, placed after the last import above the first of those edits."""
    needs = [
        (edit.start, name) for proposal in proposals for edit in proposal.edits for name in _IMPORTS
        if re.search(rf"(?<![\w.]){name}\b", bare(edit.text)) and not _is_imported(source, name, proposal.node, edit)]
    if not needs:
        return
    text = "\n".join(line for name, line in _IMPORTS.items() if any(name == need for _, need in needs))
    tree, first_line = source.tree, min(needs)[0][0]
    above = list(itertools.takewhile(lambda statement: tree.line_after(statement) <= first_line, tree.module.body))
    imports = [each for each in above if _starts_with(each, cst.Import, cst.ImportFrom)]
    if imports:
        place = (tree.line_after(imports[-1]), 0)
        yield Edit(place, place, text + "\n")
    else:
        has_docstring = bool(above) and tree.module.get_docstring() is not None
        yield insert_before(source, tree.module.body[has_docstring], text)


def _is_imported(source: Source, name: str, site: cst.CSTNode, edit: Edit) -> bool:
    """An edit may lie outside its site's function, and so outside the reach of an import there."""
    tree, names = source.tree, source.names
    bindings = [each for each in names.reaching(site, name) if literal(each.value) is not None]
    scope = names.scope_of(site)
    is_set_later = scope is not tree.module and names.bindings(name, scope) and all(
        names.home_of(each) is not scope for each in bindings)
    meanings = names.meanings_of(bindings) if bindings else _starred_meanings(source, name, edit)
    if is_set_later or not all(_is_library(name, meaning) for meaning in meanings):
        raise Unreadable(f"the port needs the name {name}, which means something else here", tree.line(site))
    # An optional library stays optional, but ours must be there on every path.
    homes = {
        tree.enclosing(each.node, cst.BaseSuite, cst.Module) if name == "tf_ascend" else names.home_of(each)
        for each in bindings if start_of(source, each.node) < edit.start}
    return any(home is tree.module or edit.start < end_of(source, home) for home in homes)


def _is_library(name: str, meaning: str) -> bool:
    """`keras` may be TensorFlow's, and `tensorflow` its compat.v1."""
    meaning = meaning.replace(".compat.v1", "")
    return meaning in (name, f"tensorflow.{name}", f"tensorflow.python.{name}") or (
        meaning.startswith("tf_ascend.") and name == "BroadcastHook")


def _starred_meanings(source: Source, name: str, edit: Edit) -> Set[str]:
    """Returns what star imports may make of a name, if a new import would hide that or be hidden by it."""
    uses = [node for node in source.tree.all(cst.Name) if node.value == name and source.names.is_unbound(node)]
    meanings: Set[str] = set()
    for star in source.names.stars:
        module = find_module(source.path, star.imported + name)[0]
        neighbour = module and read_neighbour(module)
        is_later = edit.start < start_of(source, star.node)
        if neighbour and neighbour.names.bindings(name, neighbour.tree.module) and (uses or is_later):
            # Even TensorFlow's Keras is not the one that `import keras` would put in its place.
            meanings |= {each if each == name else OPAQUE for each in neighbour.names.exported(name)}
    return meanings or ({OPAQUE} if uses and source.names.stars else set())


def _starts_with(statement: cst.CSTNode, *kinds: type) -> bool:
    return isinstance(statement, cst.SimpleStatementLine) and isinstance(statement.body[0], kinds)


def _verify(source: Source, edits: List[Edit]) -> None:
    """A file is better skipped than broken."""
    printed = source.tree.module.code.split("\n")  # Positions refer to this, and LibCST drops some odd white space.
    for line in sorted({position[0] for edit in edits for position in (edit.start, edit.end)}):
        if "".join(printed[line - 1:line]) != "".join(source.lines[line - 1:line]):
            raise Unreadable("its white space cannot be kept (a form feed, or a stray backslash?)", line)
    try:
        verify(apply_edits(source.script.code, edits))
    except Unreadable as fault:
        raise Unreadable("the converted code would not parse", min(fault.line, len(source.lines))) from None
