"""The Nudge paper's two algorithms with nothing skipped, shared or checked: the baselines of our own."""

import torch
from torch.nn import functional as F


def _ascent(model, points, labels):
    points = points.detach().requires_grad_()
    return torch.autograd.grad(F.cross_entropy(model(points), labels, reduction="sum"), points)[0]


def nudge(model, points, labels, count, steps, epsilon):
    moved = points
    for _ in range(steps):
        moved = moved + _ascent(model, moved, labels)
    chosen = (moved - points).norm(dim=2).topk(count).indices
    mask, moved = torch.zeros_like(points[:, :, :1]).scatter_(1, chosen[:, :, None], 1), points
    for _ in range(steps):
        moved = moved + epsilon * mask * _ascent(model, moved, labels).sign()
    return moved


@torch.no_grad()
def nudge_de(model, points, labels, count, steps, pool):
    def decoded(cloud, genes):
        index = genes[:, :, :1].long() % len(cloud)
        return cloud.repeat(len(genes), 1, 1).scatter_add_(1, index.expand(-1, -1, 3), genes[:, :, 1:].clamp(-1, 1))

    def fitness(cloud, label, genes):
        scores = torch.cat([model(some) for some in decoded(cloud, genes).split(16)])
        return F.cross_entropy(scores, label.expand(len(genes)), reduction="none")

    found = []
    for cloud, label in zip(points, labels, strict=True):
        genes = torch.cat([torch.rand(pool, count, 1) * len(cloud), torch.rand(pool, count, 3) * 2 - 1], 2)
        fit = fitness(cloud, label, genes)
        for _ in range(steps):
            mutants = genes[fit.argmax()] + 0.5 * (genes[torch.randperm(pool)] - genes[torch.randperm(pool)])
            trials = torch.where(torch.rand_like(genes) < 0.7, mutants, genes)
            trial_fit = fitness(cloud, label, trials)
            genes, fit = torch.where((trial_fit > fit)[:, None, None], trials, genes), fit.maximum(trial_fit)
        found.append(decoded(cloud, genes[fit.argmax(), None]))
    return torch.cat(found)
