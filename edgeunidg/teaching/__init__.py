"""The one learner: a user's examples, a pool of the site's pictures, and the head that is fitted to both. In numpy."""
