"""Slicer's real 3D view, off screen."""

import sys

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

MANAGERS = ("Camera", "View", "Model", "Markups", "ColorLegend")


class View:
    def __init__(self, headless, size=(800, 800)):
        factory = slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance()
        factory.SetMRMLApplicationLogic(headless.application)
        for name in MANAGERS:
            if not factory.IsDisplayableManagerRegistered(f"vtkMRML{name}DisplayableManager"):
                factory.RegisterDisplayableManager(f"vtkMRML{name}DisplayableManager")
        self.renderer, self.window = (
            vtk.vtkRenderer(),
            vtk.vtkEGLRenderWindow() if sys.platform == "linux" else vtk.vtkRenderWindow(),
        )
        self.window.SetOffScreenRendering(True)
        self.window.SetMultiSamples(0)
        self.window.SetSize(*size)
        self.window.AddRenderer(self.renderer)
        self.renderer.SetUseDepthPeeling(True)
        self.interactor = vtk.vtkGenericRenderWindowInteractor()
        self.interactor.SetRenderWindow(self.window)
        self.node = headless.add_view()
        self.managers = slicer.vtkMRMLDisplayableManagerGroup()
        self.managers.Initialize(factory, self.renderer)
        self.managers.SetMRMLDisplayableNode(self.node)

    def picture(self):
        """(height, width, 3) bytes, top row first."""
        self.renderer.ResetCameraClippingRange()
        self.window.Render()
        grab = vtk.vtkWindowToImageFilter()
        grab.SetInput(self.window)
        grab.ReadFrontBufferOff()
        grab.Update()
        width, height, _ = grab.GetOutput().GetDimensions()
        return np.flipud(vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars()).reshape(height, width, 3)).copy()

    def close(self):
        self.managers.SetMRMLDisplayableNode(None)
        self.window.Finalize()
