"""What a run changes outside its model: saving the objects of `state=`, and reporting those that nobody saves."""
