# Newton's method with the exact Hessian.
name: newton
