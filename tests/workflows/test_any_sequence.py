"""Random sequences of user actions. After each one, the result must equal that of an empty results directory."""

import itertools
import os
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

import confclass
from mock_mpb import copy_with_mtimes, shuffle_mtimes, write_solve

PROBLEMS = st.fixed_dictionaries(
    {"cells": st.sampled_from([5, 5, 6]), "bands": st.integers(3, 5), "ks": st.integers(1, 3)}
)
LOG_MODES = st.sampled_from(["overwritten", "overwritten", "appended", "new", "none"])
CORRECTIONS = st.sampled_from([{}, {"defect": 1}, {"defect": -2}, {"vc_size": 2}, {"vc_centre": 1}])
RUN_INDEX = st.integers(0, 2)


@dataclass
class RunModel:
    """The content of an input directory, and what confclass is expected to know of it."""

    path: str
    problem: dict = field(default_factory=dict)  # Of the latest solve.
    stored_keys: set = field(default_factory=set)  # (k, band) of the latest solve's ingested states.
    corrections: dict = field(default_factory=dict)
    has_estimates: bool = False  # V_C moved after some files were deleted.

    def get_density_path(self, key):
        return Path(self.path, "c-dpwr.k{:02d}.b{:02d}.tm.h5".format(*key))

    def list_present_keys(self):
        keys = itertools.product(range(1, self.problem["ks"] + 1), range(1, self.problem["bands"] + 1))
        return {key for key in keys if self.get_density_path(key).exists()}

    def list_stale_paths(self):
        return set(Path(self.path).glob("*dpwr*")) - set(map(self.get_density_path, self.list_present_keys()))

    def reset_store(self):
        self.stored_keys, self.corrections, self.has_estimates = set(), {}, False


class ProjectMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.initial_directory, self.root, self.counter = os.getcwd(), Path(tempfile.mkdtemp()), itertools.count(1)
        self.runs = []
        (self.root / "project").mkdir()
        os.chdir(self.root / "project")

    def teardown(self):
        os.chdir(self.initial_directory)
        shutil.rmtree(self.root)

    def get_run(self, index):
        return self.runs[index % len(self.runs)]

    def create_path(self, name):
        return f"p{next(self.counter)}/{name}"

    def solve_run(self, run, problem, log_mode, is_same_structure=False):
        number = next(self.counter)
        depth = run.problem["depth"] if is_same_structure else 5 + number / 4
        run.problem = problem | {"depth": depth, "twist": 0.05 + number * 0.618 % 0.2}
        log = {"new": f"{number}.out", "none": None}.get(log_mode, "mpb.out")
        write_solve(run.path, log=log, append=log_mode == "appended", **run.problem)
        run.reset_store()
        self.check_command(run, "classify", may_refuse=log is None)

    @initialize(problem=PROBLEMS, log_mode=LOG_MODES)
    def create_first_run(self, problem, log_mode):
        self.create_run(problem, log_mode, "run")

    @rule(problem=PROBLEMS, log_mode=LOG_MODES, name=st.sampled_from(["run", "other"]))
    def create_run(self, problem, log_mode, name):
        self.runs.insert(0, RunModel(self.create_path(name)))
        self.solve_run(self.runs[0], problem, log_mode)

    @rule(index=RUN_INDEX, problem=PROBLEMS, log_mode=LOG_MODES, is_same=st.booleans(), is_emptied=st.booleans())
    def repeat_solve(self, index, problem, log_mode, is_same, is_emptied):
        run = self.get_run(index)
        if is_emptied:
            shutil.rmtree(run.path)
        self.solve_run(run, problem, log_mode, is_same)

    @rule(index=RUN_INDEX, pattern=st.sampled_from(["*dpwr*", "*b02*", "*k01*", "*.out", "*epsilon*", "*"]))
    def delete_files(self, index, pattern):
        for path in Path(self.get_run(index).path).glob(pattern):
            path.unlink()
        self.check_command(self.get_run(index), "cluster")

    @rule(index=RUN_INDEX, keeps_mtimes=st.booleans(), is_move=st.booleans())
    def copy_project(self, index, keeps_mtimes, is_move):
        target = self.root / f"copy{next(self.counter)}"
        (os.rename if is_move else copy_with_mtimes)(os.getcwd(), target)
        os.chdir(target)
        if not keeps_mtimes:
            shuffle_mtimes(self.get_run(index).path)
        self.check_command(self.get_run(index), "cluster", may_refuse=not keeps_mtimes)

    @rule(index=RUN_INDEX, name=st.sampled_from(["run", "renamed"]))
    def rename_run(self, index, name):
        run = self.get_run(index)
        if run.list_present_keys() or list(Path(run.path).glob("*epsilon*")):  # Otherwise nothing identifies it.
            new_path = self.create_path(name)
            os.renames(run.path, new_path)
            run.path = new_path
            self.check_command(run, "classify")

    @rule(index=RUN_INDEX, options=CORRECTIONS, command=st.sampled_from(["ingest", "classify", "cluster", "explain"]))
    def run_command(self, index, options, command):
        self.check_command(self.get_run(index), command, **options)

    @rule(index=RUN_INDEX)
    def ingest_afresh(self, index):
        run = self.get_run(index)
        if run.list_present_keys() and not run.list_stale_paths() and list(Path(run.path).glob("*epsilon*")):
            run.reset_store()
            self.check_command(run, "classify", fresh=True)

    def check_command(self, run, command, may_refuse=False, fresh=False, **corrections):
        """Compare with the latest solve alone, ingested into an empty results directory.

        Stale files may be refused only where the log or the modification times that identify them are missing. The
        command must then succeed once they are removed, as the error advises.
        """

        def call_command(name, **options):
            arguments = (name, 1) if command == "explain" else (name,)
            result = getattr(confclass, command)(*arguments, jobs=1, **options)
            return result if command == "explain" else result[0]

        options = corrections | ({"fresh": True} if fresh else {})
        try:
            actual = call_command(run.path, **options)
        except confclass.ConfclassError as error:
            if not (may_refuse and run.list_stale_paths() and " solve" in str(error)):
                raise
            for path in run.list_stale_paths():
                path.unlink()
            actual = call_command(run.path, **options)
        run.stored_keys |= run.list_present_keys()
        run.corrections |= corrections
        run.has_estimates |= bool(corrections) and run.list_present_keys() != run.stored_keys
        with tempfile.TemporaryDirectory() as scratch:
            clean_run = RunModel(write_solve(f"{scratch}/run", **run.problem))
            paths, results = map(clean_run.get_density_path, run.stored_keys), f"{scratch}/results"
            [expected_states] = confclass.ingest(*paths, results=results, **run.corrections)
            expected = call_command("run", results=results)
        [actual_states] = confclass.ingest(run.path)
        for column in ("k", "band", "freq", "V_rel"):
            assert actual_states[column].tolist() == expected_states[column].tolist()
        expected_energy = pytest.approx(expected_states["E_rel"], rel=0, abs=0.02 if run.has_estimates else 0)
        assert actual_states["E_rel"] == expected_energy
        if command != "ingest" and not (run.has_estimates and command == "cluster"):  # Clustering uses Ẽ.
            assert set(actual["c"][:1]) == set(expected["c"][:1])
            assert command == "explain" or actual["c"].tolist() == expected["c"].tolist()
        assert actual_states.summary[:2] == expected_states.summary[:2]
        assert len(os.listdir("confclass-results")) == len(self.runs)


TestProject = ProjectMachine.TestCase
# Shrinking takes many minutes, and ten steps are few enough to read.
TestProject.settings = settings(
    max_examples=int(os.environ.get("SEQUENCES", 12)), stateful_step_count=10, phases=[Phase.generate]
)
