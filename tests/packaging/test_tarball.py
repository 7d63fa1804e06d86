import tarfile
from pathlib import Path, PurePosixPath

import yaml
from support.manual import build

ROOT = Path(__file__).resolve().parents[2]
SHIPPED = {"changelogs", "docs", "examples", "meta", "playbooks", "plugins", "roles"}
NEVER = {"tests", "molecule", "ansible_collections", "site-packages", "pyvenv.cfg", "__pycache__", "clouds.yaml"}


def test_it_holds_the_product_and_no_tests_or_environments(tarball):
    with tarfile.open(tarball) as archive:
        members = archive.getmembers()
    paths = [PurePosixPath(member.name) for member in members]
    assert {path.parts[0] for path in paths} >= SHIPPED | {"README.md", "LICENSE", "CHANGELOG.md"}
    assert [str(path) for path in paths if NEVER & set(path.parts) or path.parts[0].startswith(".")] == []
    assert [member.name for member in members if member.issym()] == []
    assert tarball.stat().st_size < 2**20


def test_galaxy_imports_it_without_a_warning(run, tarball):
    output = run("python", "-m", "galaxy_importer.main", tarball)
    assert "Importer processing completed successfully" in output
    assert [line for line in output.splitlines() if line.startswith(("WARNING", "ERROR"))] == []


def test_its_documentation_passes_antsibull(run, tarball, tmp_path):
    run("ansible-galaxy", "collection", "install", "--offline", tarball, "-p", tmp_path)
    installed = tmp_path / "ansible_collections/capo/infra"
    output = run("antsibull-docs", "lint-collection-docs", "--plugin-docs", "--skip-rstcheck", installed)
    assert str(installed) not in output


def test_the_changelog_is_valid_and_has_this_version(run):
    run("antsibull-changelog", "lint-changelog-yaml", "--strict", ROOT / "changelogs/changelog.yaml")
    version = yaml.safe_load((ROOT / "galaxy.yml").read_text())["version"]
    assert version in yaml.safe_load((ROOT / "changelogs/changelog.yaml").read_text())["releases"]
    assert f"## v{version}" in (ROOT / "CHANGELOG.md").read_text().replace("\\", "")


def test_the_manual_builds_into_a_site_with_the_option_reference(run, tmp_path):
    build(tmp_path)
    assert "capo_cluster_backups" in (tmp_path / "reference/capo_cluster_role.html").read_text()
    assert 'href="docs/recover.html"' in (tmp_path / "index.html").read_text()
    assert [each.name for each in tmp_path.glob("reference/*") if '.rst"' in each.read_text()] == []
