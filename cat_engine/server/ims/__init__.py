"""The 1EdTech Computer Adaptive Testing API, version 1.0. The platform shows and scores items."""
