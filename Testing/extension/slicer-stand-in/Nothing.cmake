# Stands in for the files of Slicer's that an extension includes.
