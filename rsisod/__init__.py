"""Find what stands out in aerial and satellite imagery, as georeferenced polygons."""
