"""The manual: its links, its generated pages, its Chinese pages, and the commands and examples that it prints."""
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from docs.generate import pages
from docs.generators.errors import example
from tests.modelarts import server
from tests.storage.conftest import bucket, minio  # noqa: F401
from tests.support import ROOT, environment, python
from tf_ascend.cli import COMMANDS
from tf_ascend.diagnose.log_patterns import LOG_PATTERNS
from tf_ascend.findings import CATALOGUE
from tf_ascend.findings.catalogue import SUBJECTS

DOCS = ROOT / "docs"
README = ROOT / "README.md"
ENGLISH = [README, *sorted(DOCS.glob("*.md"))]
CHINESE = {ROOT / "README.zh.md": README, **{page: DOCS / page.name for page in sorted(DOCS.glob("zh/*.md"))}}


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page, language=r"\w*"):
    """Returns each code block as its language and its text."""
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [block for block in found if re.fullmatch(language, block[0])]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", page.read_text("utf-8"))
    return {"", *(re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings)}


@pytest.fixture
def follow(tmp_path):
    """Types commands into bash, in a copy of examples/tagger, and holds the output against the page's."""
    shutil.copytree(ROOT / "examples/tagger", tmp_path / "tagger", ignore=lambda _, names: set(names) - {"train.py"})
    command = tmp_path / "tf-ascend"
    command.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m tf_ascend "$@"\n')
    command.chmod(0o755)

    def follow(steps, **variables):
        env = environment(PATH=f"{tmp_path}{os.pathsep}{os.environ['PATH']}", HOME=tmp_path, TMPDIR=tmp_path,
                          **variables)
        output = ""
        for language, text in steps:
            if language == "text":
                for line in text.splitlines():  # A percentage depends on the CPU, and "..." cuts a line short.
                    assert re.search(re.sub(r"[\d\\.]+%", r"[\\d.]+%", re.escape(line.partition(" ...")[0])), output)
                continue
            done = subprocess.run(["bash", "-ec", text], cwd=tmp_path / "tagger", env=env, stdout=subprocess.PIPE,
                                  stderr=subprocess.STDOUT, encoding="utf-8", timeout=600)
            output = done.stdout
            assert done.returncode == ("tf-ascend compare" in text), output  # The recipe's dumps differ.
        return output

    return follow


def test_the_walk_through_leads_from_port_to_a_jobs_results(follow, request, tmp_path):
    install, *steps = blocks(DOCS / "walkthrough.md")
    assert install[1].endswith("cd examples/tagger\n")
    keys = next(number for number, (_, text) in enumerate(steps) if text.startswith("export "))
    follow(steps[:keys])
    for folder in ("trained/project", "trial/beside_script"):
        assert (tmp_path / "tagger" / folder / "model/tagger.index").exists()

    obs = request.getfixturevalue("bucket")  # Skips the rest where there is no MinIO.
    if not importlib.util.find_spec("huaweicloudsdkmodelarts"):
        pytest.skip("the job's steps need huaweicloudsdkmodelarts")
    with server.serving() as platform:  # Loopback servers take the place of the page's `export` lines.
        assert set(re.findall(r"(\w+)=", steps[keys][1])) <= {*platform.settings(), *os.environ}
        follow([(language, text.replace("obs://my-bucket", obs.url)) for language, text in steps[keys + 1:]],
               no_proxy="*", **platform.settings())
    assert (tmp_path / "tagger/result/beside_script/model/tagger.index").exists()
    log = "".join(path.read_text("utf-8") for path in tmp_path.glob("tagger/result/job_logs/*.log"))
    assert "float16 is simulated" in log and "found no fault" in log and "Trained 200 steps" in log


def test_the_readme_shows_the_first_step_of_the_walk_through():
    commands, output = blocks(README, "sh|text")[:2]
    first_command, first_output = blocks(DOCS / "walkthrough.md")[1:3]
    assert commands[1].endswith(first_command[1]) and output == first_output


def test_the_commands_of_the_recipes_run(follow, tmp_path):
    assert "normalize/" in follow(blocks(DOCS / "recipes.md", "sh|text"))
    assert (tmp_path / "tagger/compare.html").exists()


@pytest.mark.parametrize("page", [page for page in ENGLISH if blocks(page, "python")], ids=name_of)
def test_the_examples_of_a_page_run(page, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(text for _, text in blocks(page, "python")), "utf-8")
    done = python("example.py", cwd=tmp_path)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", CHINESE, ids=name_of)
def test_a_chinese_page_has_the_code_of_the_english_one(page):
    assert blocks(page) == blocks(CHINESE[page])


@pytest.mark.parametrize("page", [*ENGLISH, *CHINESE], ids=name_of)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists() and (not anchor or anchor in anchors(path)), f"{target}#{anchor}"


def test_the_pages_that_the_code_names_exist():
    files = [*ROOT.glob("tf_ascend/**/*.py"), *ROOT.glob("tf_ascend/cli/help/*"), *ROOT.glob("run_scripts/*.sh")]
    named = {page for path in files for page in re.findall(r"docs/[\w/-]+\.md", path.read_text("utf-8"))}
    assert named and [page for page in named if not (ROOT / page).exists()] == []


def test_the_readme_lists_every_page():
    readme = README.read_text("utf-8")
    assert [page.name for page in ENGLISH[1:] if f"docs/{page.name}" not in readme] == []


def test_generated_pages_are_current():
    stale = [page.name for page, text in pages().items() if page.read_text("utf-8") != text]
    assert not stale, "run `python -m docs.generate`"


def test_every_file_of_help_belongs_to_a_command():
    reference = (DOCS / "commands.md").read_text("utf-8")
    files = list(ROOT.glob("tf_ascend/cli/help/*"))
    assert [path.name for path in files if path.read_text("utf-8") not in reference] == []
    assert set(COMMANDS) - {path.stem for path in files} == {"modelarts", "train-script"}


def test_the_index_of_errors_has_a_text_for_every_cause_in_another_programs_log():
    listed = [pair for patterns in LOG_PATTERNS.values() for pair in patterns.items()]
    assert {code for code, patterns in listed if not any(map(example, patterns))} == {"input-refused"}


def test_codes_are_unique_and_kebab_case():
    assert len(CATALOGUE) == sum(len(subject.KINDS) for subject in SUBJECTS)
    assert all(re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", code) for code in CATALOGUE)
