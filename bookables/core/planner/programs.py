"""A plain description of a small integer program, and the solver that runs it.

The description uses no library, so a caller can pass the planner any `Solver`, or none.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

# The limit is in CP-SAT's deterministic time, which measures work done and so does not depend on
# the computer or its load.
WORK_LIMIT = 0.12

# A weighted sum, as pairs of (variable, factor). A variable appears in it at most once.
Terms = list[tuple[int, int]]


@dataclass
class Program:
    """An integer program. Variables are numbered from 0, and each is at least 0."""

    # The upper bound of each variable.
    upper_bounds: list[int] = field(default_factory=list)
    # The values from which the solver starts its search, by variable.
    hints: dict[int, int] = field(default_factory=dict)
    # Each constraint is a sum, with the least and the most that it may be.
    constraints: list[tuple[Terms, int, int]] = field(default_factory=list)
    # The sum to minimise. If it is empty, any solution will do.
    costs: Terms = field(default_factory=list)

    def variable(self, upper_bound: int = 1) -> int:
        """Adds a variable, and returns its number."""
        self.upper_bounds.append(upper_bound)
        return len(self.upper_bounds) - 1

    def at_most(self, terms: Terms, bound: int) -> None:
        """Limits a sum. The constraint is left out if no values could break it."""
        if sum(self.upper_bounds[index] * factor for index, factor in terms if factor > 0) > bound:
            least = sum(self.upper_bounds[index] * factor for index, factor in terms if factor < 0)
            self.constraints.append((terms, min(least, bound), bound))

    def exactly(self, terms: Terms, value: int) -> None:
        self.constraints.append((terms, value, value))


# A solver returns the value of each variable, or None if it finds no solution.
Solver = Callable[[Program], Sequence[int] | None]


def cp_sat(program: Program) -> Sequence[int] | None:
    """Returns the best solution that OR-Tools' CP-SAT finds within the work limit, or None.

    The same program always gives the same solution.
    """
    # The import is here because most processes never solve anything. CP-SAT's own `cp_model`
    # interface is not used, because it imports pandas, which takes 0.6 s and 50 MiB.
    from ortools.linear_solver import pywraplp  # type: ignore[import-untyped]

    solver = pywraplp.Solver.CreateSolver("CP_SAT")
    variables = [solver.IntVar(0, upper_bound, "") for upper_bound in program.upper_bounds]
    for terms, least, most in program.constraints:
        constraint = solver.Constraint(least, most)
        for index, factor in terms:
            constraint.SetCoefficient(variables[index], factor)
    for index, factor in program.costs:
        solver.Objective().SetCoefficient(variables[index], factor)
    solver.SetHint([variables[index] for index in program.hints], list(program.hints.values()))
    parameters = {
        "num_workers": 1,
        "max_deterministic_time": WORK_LIMIT,
        "catch_sigint_signal": "false",
        # The program is already in integers, so CP-SAT gets it unchanged.
        "mip_presolve_level": 0,
        "mip_automatically_scale_variables": "false",
        # On programs this small, these techniques cost more time than they save.
        "linearization_level": 1 if program.costs else 0,
        "cp_model_probing_level": 0,
        "symmetry_level": 0,
        "max_presolve_iterations": 1,
    }
    text = " ".join(f"{name}:{value}" for name, value in parameters.items())
    if not solver.SetSolverSpecificParametersAsString(text):
        raise ValueError(f"CP-SAT does not accept the parameters {text}")
    if solver.Solve() not in (solver.OPTIMAL, solver.FEASIBLE):
        return None
    return [round(variable.solution_value()) for variable in variables]
