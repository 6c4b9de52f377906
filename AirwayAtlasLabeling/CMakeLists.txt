slicerMacroBuildScriptedModule(
  NAME AirwayAtlasLabeling
  SCRIPTS AirwayAtlasLabeling.py
  RESOURCES
    Resources/Icons/AirwayAtlasLabeling.png
    Resources/UI/AirwayAtlasLabeling.ui
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT AirwayAtlasLabeling.py)
endif()
