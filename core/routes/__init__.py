"""Frequent routes with travel times (NFTM). docs/routes.md has the exact rules."""
