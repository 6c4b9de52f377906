cmake_minimum_required(VERSION 3.20)

project(AirwayTreeAnalysis)

# THE REPOSITORY'S URL IS NOT SET YET. Replace the placeholder here and in Resources/AirwayTreeAnalysis.json.
# The Extensions Index reads these lines as plain text, so they can hold no variable.
set(EXTENSION_HOMEPAGE "https://example.invalid/SET-THE-REPOSITORY-URL-HERE")
set(EXTENSION_CONTRIBUTORS "The AirwayTreeAnalysis contributors")
set(EXTENSION_DESCRIPTION "Named and measured bronchi, and their branching rules, from a chest CT or its airway mask. For research use.")
set(EXTENSION_ICONURL "https://example.invalid/SET-THE-REPOSITORY-URL-HERE/raw/main/Resources/AirwayTreeAnalysis.png")
set(EXTENSION_SCREENSHOTURLS "https://example.invalid/SET-THE-REPOSITORY-URL-HERE/raw/main/docs/images/slicer-names.png https://example.invalid/SET-THE-REPOSITORY-URL-HERE/raw/main/docs/images/slicer-rules.png")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# The shared package is installed beside the modules, in a folder that Slicer puts on Python's path.
file(GLOB_RECURSE package_files RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS "airwaytree/*")
list(FILTER package_files EXCLUDE REGEX "__pycache__|/\\.")
set(package_scripts ${package_files})
list(FILTER package_scripts INCLUDE REGEX "\\.py$")
list(FILTER package_files EXCLUDE REGEX "\\.py$")
slicerMacroBuildScriptedModule(NAME AirwayTreePackage SCRIPTS ${package_scripts} RESOURCES ${package_files})

add_subdirectory(AirwayTreeHMM)
add_subdirectory(AirwayAtlasLabeling)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
