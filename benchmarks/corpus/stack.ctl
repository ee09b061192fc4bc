; Nx periods of a 1D Bragg stack. The layer in cell cx has another width.
(define-param Nx 9)
(define-param eps 12)
(define-param width 0.25)
(define-param wpoint -1) ; negative: no defect
(define-param cx 0)
(define-param bands 20)
(define-param fields 1)  ; 0: frequencies only
(define-param kpoints (list (vector3 0.2 0 0)))

(set! geometry-lattice (make lattice (size Nx no-size no-size)))
(set-param! resolution 32)
(define (layer i)
  (make block (material (make dielectric (epsilon eps))) (center i)
        (size (if (and (>= wpoint 0) (= i cx)) wpoint width) infinity infinity)))
(set! geometry (map layer (iota Nx (- (quotient Nx 2)))))

(set! k-points kpoints)
(set! num-bands bands)
(set! deterministic? true)
(apply run-tm (if (= fields 1) (list output-dpwr) '()))
