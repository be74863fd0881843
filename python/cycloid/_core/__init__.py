"""What every part uses: arrays, partitions, settings and display."""
