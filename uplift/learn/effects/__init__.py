"""From regressions to each arm's effect: nuisances, rival learners and their blend."""
