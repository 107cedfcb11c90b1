"""`unidg-live` as docs/methods.md defines it: a frame at a time, with growing lists, hooks and torch's own Adam.

It shares no code with the product. It leaves out the guard and the bank's expiry, which have tests of their own.
"""

from copy import deepcopy

import torch
from torch.nn import functional as F


def unit(x):
    return F.normalize(x, dim=-1)


def entropy(p):
    return torch.special.entr(p).sum(-1)


class PlainSmoother:
    def __init__(self, classes):
        self.previous = self.recent = self.mean = torch.full((classes,), 1 / classes)
        self.same = self.own = 1 / classes
        self.seen = 0

    def __call__(self, logits):
        q, rate = (logits / 2).softmax(0), max(0.01, 1 / (self.seen + 10))
        self.same += rate * float(q @ self.previous - self.same)
        self.own += rate * float(q @ q - self.own)
        self.mean = self.mean + 0.005 * (q - self.mean)
        chance = float(self.mean @ self.mean)
        trust = min(0.95, max(0, 2 * (self.same - chance) / max(self.own - chance, 1e-6)))
        belief = (q * ((1 - trust) / len(q) + trust * self.recent)) ** 2
        self.previous, self.recent, self.seen = q, (self.recent + q) / 2, self.seen + 1
        return belief / belief.sum()


class PlainLive:
    def __init__(self, model, lr=5e-5):
        self.frozen, self.model, self.source = model, deepcopy(model), model.statistics
        self.adam, classes = torch.optim.Adam(self.model.parameters(), lr), len(model.classes)
        self.distances, self.shift, self.seen, self.since = torch.zeros(2), 0.0, 0, 0
        self.wins, self.leader, self.read = 0.5, None, 0
        self.smoother, self.bank, self.prototypes = PlainSmoother(classes), [[] for _ in range(classes)], None
        self.kept, self.queue, self.waited, self.steps = [], [], 0, 0
        self.previous = self.last_kept = torch.zeros(3, 256)
        self.pictures, self.mix = 64.0, torch.full((classes,), 1 / classes)
        self.moments = torch.stack([self.source.mean.mean(0), self.source.square.mean(0)])

    def __call__(self, image):
        logits = self.predict(image)
        if self.seen % 32 == 0:
            self.kept = self.kept[-32:]
            while len(self.queue) >= 32:
                self.learn(*map(torch.stack, zip(*self.queue[:32], strict=True)))
                del self.queue[:32]
            self.leader = "adapted" if self.wins > 0.97 else "frozen" if self.wins < 0.03 else None
        return logits

    @torch.no_grad()
    def predict(self, image):
        checked = not self.leader or self.seen * (5**0.5 - 1) / 2 % 1 < 1 / 8
        self.seen += 1
        true_z0, z = self.frozen.features(image[None])[0], self.model.features(image[None])[0]
        z0, z = (true_z0, z) if checked else (z, z) if self.leader == "adapted" else (true_z0, true_z0)
        closeness = unit(torch.stack([z0, z])) @ unit(self.source.prototypes).T
        self.since += 1
        if checked:
            self.distances += (1 - 0.9**self.since) * (1 - closeness.amax(1) - self.distances)
            self.since = 0
        before, after = self.distances.tolist()
        weight = min(0.7, max(0, 5 * (before - after) / before))
        self.wins += 0.05 * checked * ((weight > 0.15) - self.wins)
        if checked or self.leader == "frozen":
            self.read += 1
            lost = 1 - closeness[0].max() / self.source.prototypes[closeness[0].argmax()].norm()
            self.shift += max(0.02, 1 / self.read) * (float(lost.clamp(-1, 1)) - self.shift)
        logits = (1 - weight) * self.frozen.head(z0) + weight * self.model.head(z)
        if self.prototypes is not None:
            coverage = sum(len(entries) >= 5 for entries in self.bank) / len(self.bank)
            trust, centre = weight * min(1, max(0, self.shift) / 0.1) * coverage**2, self.prototypes.mean(0)
            logits = (logits + trust * unit(self.prototypes - centre) @ (z - z.norm() * centre)) / (1 + trust)
        keep, new = self.judge(image, z0)
        belief = self.smoother(logits) if new else logits.softmax(0)
        if keep:
            self.queue.append((image, true_z0, z, belief, torch.tensor(1.0 if new else 1 / 320)))
        return logits

    def judge(self, image, z0):
        """Whether to learn from the frame, and whether it counts as a new picture."""
        small = F.adaptive_avg_pool2d(image.permute(2, 0, 1).float(), 16).flatten(1)
        pattern, direction = unit((small - small.mean(1, keepdim=True)).flatten()), unit(z0 - self.source.centre)
        usable = small.std(1).max() > 1 and not torch.equal(small, self.previous)
        unlike = all(direction @ other < 0.9 for other, _ in self.kept)
        repeat = any(pattern @ other >= 0.9 for _, other in self.kept)
        change = small - self.last_kept
        self.previous, self.waited = small, self.waited + 1
        keep = usable and (unlike or (self.waited >= 4 and (change.abs().mean() > 1 or change.mean().abs() > 0.25)))
        if keep:
            self.kept.append((direction, pattern))
            self.last_kept, self.waited = small, 0
        return keep, unlike or not repeat

    def learn(self, images, z0, seen, beliefs, weights):
        self.steps += 1
        self.remember(seen, beliefs)
        self.pictures = 0.9 * self.pictures + float(weights.sum())
        shares, rate = weights / weights.sum(), float(weights.sum()) / self.pictures
        mix = shares @ beliefs
        self.mix += rate * (mix - self.mix)
        hooks, start = [], 0
        for layer, original in zip(self.model.batch_norms(), self.frozen.batch_norms(), strict=True):
            channels, start = slice(start, start + layer.num_features), start + layer.num_features

            def hook(layer, inputs, _, original=original, channels=channels):
                self.correct(layer, original, channels, inputs[0].detach(), shares, rate)
                return self.renormalise(layer, inputs[0])

            hooks.append(layer.register_forward_hook(hook))
        z = self.model.features(images)
        for hook in hooks:
            hook.remove()
        p = (self.model.head(z) + (mix + 0.1 / len(mix)).log()).softmax(1)
        margin = ((unit(z) - unit(z0)).square().sum(1) - 0.15).clamp(min=0)
        self.adam.zero_grad()
        (weights * (entropy(p) + margin)).mean().backward()
        self.adam.step()
        with torch.no_grad():
            for weight, original in zip(self.model.parameters(), self.frozen.parameters(), strict=True):
                weight += 0.02 * (original - weight)

    def remember(self, features, beliefs):
        for z, belief in zip(features, beliefs, strict=True):
            entries = self.bank[belief.argmax()]
            entries[:] = sorted([*entries, (float(entropy(belief)), unit(z))], key=lambda entry: entry[0])[:100]
        source = self.source.prototypes
        counts = torch.tensor([[len(entries)] for entries in self.bank])
        sums = torch.stack([sum((z for _, z in entries), 0 * source[0]) for entries in self.bank])
        offset = ((sums - counts * source) / (counts + 5)).sum(0) / max(1, (counts / (counts + 5)).sum())
        self.prototypes = (sums + 5 * (source + offset)) / (counts + 5)

    def correct(self, layer, original, channels, x, shares, rate):
        moments, eps = self.moments[:, channels], layer.eps
        moments += rate * (torch.stack([shares @ x.mean((2, 3)), shares @ x.square().mean((2, 3))]) - moments)
        mean, variance = moments[0], (moments[1] - moments[0] ** 2).clamp(min=0)
        usual = self.mix @ self.source.mean[:, channels]
        usual_variance = (self.mix @ self.source.square[:, channels] - usual**2).clamp(min=0)
        scale = variance + usual_variance + eps
        distance = (((mean - usual) ** 2 + (variance.sqrt() - usual_variance.sqrt()) ** 2) / scale).sum()
        noise = (2 * self.source.spread[channels] / max(1, self.pictures) / scale).sum()
        share = 0.4 * max(0, 1 - noise / distance)
        ratio = ((variance + eps) / (usual_variance + eps)).clamp(0.01, 100)
        layer.running_mean = original.running_mean.lerp(mean + (original.running_mean - usual) * ratio.sqrt(), share)
        layer.running_var = original.running_var.lerp(((original.running_var + eps) * ratio - eps).clamp(min=0), share)

    def renormalise(self, layer, x):
        x = x.permute(0, 2, 3, 1)
        mean, deviation = x.mean((0, 1, 2)), (x.var((0, 1, 2), correction=0) + layer.eps).sqrt()
        running = (layer.running_var + layer.eps).sqrt()
        y = (x - mean) / deviation * (deviation / running).detach() + ((mean - layer.running_mean) / running).detach()
        return (y * layer.weight + layer.bias).permute(0, 3, 1, 2)
