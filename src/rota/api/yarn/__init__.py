"""YARN's reservation REST API, on rota's calendar."""
