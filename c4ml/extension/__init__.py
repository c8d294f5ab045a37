"""What stands behind `c4ml.plugins`: the table of plug-ins, and the way from each kind to hardware."""
