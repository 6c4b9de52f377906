slicerMacroBuildScriptedModule(
  NAME AirwayTreeHMM
  SCRIPTS AirwayTreeHMM.py
  RESOURCES
    Resources/Icons/AirwayTreeHMM.png
    Resources/UI/AirwayTreeHMM.ui
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT AirwayTreeHMM.py)
endif()
