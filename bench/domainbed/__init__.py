"""The DomainBed protocol: leave one domain out, train on the rest, adapt to it."""
