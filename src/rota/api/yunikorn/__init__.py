"""YuniKorn's REST API under /ws/v1, for the dashboards and scripts that a cluster already has."""
