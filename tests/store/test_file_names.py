from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from hypothesis import given
from hypothesis import strategies as st

import crossbrain as cb
from crossbrain.core.names import subject_stems


@given(st.sets(st.text("aA.%41/é", max_size=3)))
def test_stems_differ_on_any_file_system_and_lead_back_to_the_subject(subjects):
    stems = subject_stems(subjects)
    assert len({stem.casefold().rstrip(".") for stem in stems.values()}) == len(subjects)
    assert all(unquote(stem) == f"sub-{subject}" and "/" not in stem for subject, stem in stems.items())


def test_subjects_that_differ_in_case_keep_a_map_each(tmp_path):
    maps = cb.load_maps(Path(__file__).parent / "stored/version-1/map")
    cb.save(replace(maps, subjects=dict(zip(["ab", "AB", "Cd", "01"], maps.subjects.values(), strict=True))), tmp_path)
    names = {path.name.partition("_")[0] for path in (tmp_path / "subjects").iterdir()}
    assert names == {"sub-ab", "sub-%41%42", "sub-Cd", "sub-01"}
