"""Plumbing: atomic writes, checks, markup, processes, threads and tensor files."""
