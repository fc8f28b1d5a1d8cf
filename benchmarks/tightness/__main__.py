"""How far the audit of `pointnet` behind a defence is above a much stronger reference.

    python -m benchmarks.tightness DATA --limit 32 'sor*' snap

The reference adds, on the clouds that the audit leaves standing, each of our attacks at ten times the audit's
effort, and an attack written for the defence.
"""

import argparse
from fnmatch import fnmatch

import torch

import pointnudge as pn
from benchmarks.tightness import defenses, tailored
from pointnudge.auditing.suite import standard_threats
from pointnudge.evaluation.threat_curves import worst_right

# Each defence, with the smallest clump of points that gets through it.
DEFENSES = {
    "none": ("none", 1),
    "sor": ("sor", 3),
    "sor-wide": ("sor:neighbours=8,alpha=1.5", 5),
    "remove-far": ("remove-far", 1),
    "srs": ("srs", 2),
    "deform": ("deform", 1),
    "snap": (defenses.Snap(), 1),
    "radius-filter": (defenses.RadiusFilter(), 5),
    "smooth": (defenses.Smooth(), 3),
    "voxels": (defenses.Voxels(), 1),
    "vote": ("vote:groups=4", 1),
    "dup-net": ("dup-net", 3),
    "convonet-opt": ("convonet-opt", 3),
    "onet-opt": ("onet-opt", 3),
    "onet-remesh": ("onet-remesh", 3),
}
STEPS = "gradient:loss=margin,step=point,decay=true,stop=true,bfloat16=true"
ROWS = {  # the threats that share a budget, and our attacks at ten times their effort
    "few-point": (
        ["few-point", "query"],
        ["sparse-search:rounds=60,sites=256,rivals=39", "query-search:steps=1080,bfloat16=true"],
    ),
    "dense": (
        ["dense", "transfer"],
        [f"{STEPS},momentum=0.75,steps=480,epsilon={{radius}}", "minimal:norm=radius,rounds=20", "multiview:steps=300"],
    ),
}


def measure(victim, data, row, level, size):
    """How many clouds are right when clean, after the audit, and after the reference too; and what fooled the rest."""
    names, longer = ROWS[row]
    threats = [standard_threats()[name] for name in names]
    threats = [each.model_copy(update={"budgets": {level: each.budgets[level]}}) for each in threats]
    results = pn.audit(victim, data, threats=threats)
    standing = torch.from_numpy(worst_right(results.rows)).bool()
    counts, credit = [results.audit["clean_accuracy"]["count"], int(standing.sum())], []
    budget = threats[0].budget(level, results.audit["cloud_radius"], data.points.shape[1])
    for method in (tailored.for_defense(size, budget), *(spec.format(radius=budget.radius) for spec in longer)):
        if standing.any():
            result = pn.attack(victim, data.points[standing], data.labels[standing], method, budget=budget, seed=1)
            standing[standing.clone()] = ~result.success
            credit += [f"{result.attack.partition(':')[0]} {int(result.success.sum())}"]
    return [*counts, int(standing.sum())], credit


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("defenses", nargs="*", default=["*"], help=f"patterns over {', '.join(DEFENSES)}")
    parser.add_argument("--split", default="test", help="tune on train")
    parser.add_argument("--limit", type=int, default=64)
    parser.add_argument("--seed", type=int, default=0, help="of the draw of clouds")
    parser.add_argument("--rows", nargs="+", default=["few-point:large", "dense:medium"], metavar="THREAT:LEVEL")
    options = parser.parse_args()
    data = pn.load_data(options.data, split=options.split, limit=options.limit, seed=options.seed)
    model = pn.load_model("pointnet")
    print(f"Clouds right, of {len(data)}\n| Defence | Budget | Clean | Audit | Reference | Fooled further by |")
    for name, (defense, size) in DEFENSES.items():
        for row in options.rows if any(fnmatch(name, pattern) for pattern in options.defenses) else ():
            counts, credit = measure(model.behind(defense), data, *row.split(":"), size)
            print("|", " | ".join([name, row, *map(str, counts), ", ".join(credit)]), "|", flush=True)


if __name__ == "__main__":
    main()
