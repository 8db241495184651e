"""Compares CP-SAT with HiGHS, on the programs that replays hand to the solver."""

import time
from collections.abc import Sequence
from statistics import median

from ortools.linear_solver import pywraplp  # type: ignore[import-untyped]

from benchmarks.workloads import MIXES, MODEL, generate
from bookables.core.planner.programs import Program, cp_sat
from bookables.services.capacity.replay import Replay, read_cards

HIGHS_SECONDS = 1


def highs(program: Program) -> Sequence[int] | None:
    solver = pywraplp.Solver.CreateSolver("HIGHS")
    solver.SetSolverSpecificParametersAsString("output_flag=false")
    variables = [solver.IntVar(0, top, "") for top in program.upper_bounds]
    for terms, least, most in program.constraints:
        row = solver.Constraint(least, most)
        for index, factor in terms:
            row.SetCoefficient(variables[index], factor)
    solver.SetTimeLimit(HIGHS_SECONDS * 1000)
    if solver.Solve() not in (solver.OPTIMAL, solver.FEASIBLE):
        return None
    return [round(variable.solution_value()) for variable in variables]


def main() -> None:
    programs: list[Program] = []
    for mix in MIXES.values():
        requests = generate(mix, 8, seed=1)
        replay = Replay(read_cards([f"{MODEL}=8"]), requests, programs.append)
        for request in requests:
            replay.decide(request)
    cp_sat(Program())
    for name, solve in (("CP-SAT", cp_sat), (f"HiGHS, {HIGHS_SECONDS} s limit", highs)):
        seconds, solved = [], 0
        for program in programs:
            began = time.process_time()
            solved += solve(program) is not None
            seconds.append(time.process_time() - began)
        print(
            f"{name}: solved {solved} of {len(programs)}; CPU time median "
            f"{median(seconds):.2f} s, longest {max(seconds):.2f} s"
        )


if __name__ == "__main__":
    main()
